"""Wine 8 says that it has made a symbolic link, and makes none. This refuses, as Windows does to an ordinary user."""

import os


def refuse(source, destination, *arguments, **options):
    raise OSError(0, "A required privilege is not held by the client", os.fspath(destination), 1314)


os.symlink = refuse
