def draft(*edits, files="", delete=(), given=()):
    """A function from a project to a patch, with the arguments of `Project.patch`.

    The `given` edits are the user's and come first, for a draft that answers another bug than the project's own.
    """

    def make_patch(project):
        for edit in given:
            project.edit(*edit)
        return project.patch(*edits, files=files, delete=delete)

    return make_patch
