"""The names of the server's commands. They are announced before the code that handles them has been imported."""

from enum import StrEnum


class CommandName(StrEnum):
    """A command that an editor can run with `workspace/executeCommand`. The values are public, so they never change."""

    FIX_TEST = "proofmend.fixTest"
    UPDATE_TEST = "proofmend.updateTest"
    EXPLAIN_FAILURE = "proofmend.explainFailure"
    FIND_BREAKING_COMMIT = "proofmend.findBreakingCommit"
    RUN_TESTS = "proofmend.runTests"
    FIX_DIAGNOSTIC = "proofmend.fixDiagnostic"
    FIX_TRACEBACK = "proofmend.fixTraceback"
    WRITE_TEST = "proofmend.writeTest"
    EDIT_SELECTION = "proofmend.editSelection"
    EXPLAIN_SELECTION = "proofmend.explainSelection"
    CHECK_CHANGES = "proofmend.checkChanges"
    KEEP_OLD_BEHAVIOUR = "proofmend.keepOldBehaviour"
    ADD_AS_TEST = "proofmend.addAsTest"
    ACCEPT = "proofmend.acceptProposal"
    REJECT = "proofmend.rejectProposal"
    UNDO = "proofmend.undo"
    CANCEL = "proofmend.cancel"
    TRUST = "proofmend.trustFolder"
    COMMIT = "proofmend.commitProposal"
    PULL_REQUEST = "proofmend.openPullRequest"
    REPORT = "proofmend.showReport"
    DOCTOR = "proofmend.doctor"
