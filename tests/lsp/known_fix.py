"""A fix whose draft and verdict are given, for the tests of what an editor does with a proposal."""

from dataclasses import replace

from proofmend.core.verdict import Status, TestCounts, Verdict
from proofmend.diagnosis.reproduce import reproduce
from proofmend.tasks.proposals.propose import Attempt, ProposalPublisher
from proofmend.tasks.results import emit_finished, summarize_evidence
from proofmend.verification.verifier import Targets
from proofmend.workspace.draft import Change, Draft

FAILING = "tests/test_cart.py::test_free_shipping_starts_at_fifty"
VERIFIED = Verdict(Status.VERIFIED, tests=TestCounts(fixed=(FAILING,), ran=5, collected=5))


class KnownFix:
    """Takes the place of the task behind `Fix`, on the example.

    It runs the failing test once, and proposes the right change and any others that the test has added. That saves
    the search and the verdict. Whatever follows, such as merging, applying and testing again, is the product's own.
    """

    def __init__(self, project, monkeypatch):
        self._project = project
        self.changes = {}
        self.edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
        monkeypatch.setattr("proofmend.tasks.fix.fix", self._run)

    def edit(self, path, old, new, executable=None):
        base = (self._project / path).read_bytes()
        self.changes[path] = Change(base, base.replace(old.encode(), new.encode()), executable)

    async def _run(self, turn, request):
        turn.begin("fix", request.tests)
        async with turn.runner(request.tests) as runner:
            found = await reproduce(runner, request.tests, turn.emit)
            attempt = Attempt(Draft(self.changes), VERIFIED, "Fifty is free.", targets=Targets.of(found.evidence))
            proposal = await ProposalPublisher(turn, runner).finalize(attempt)
        result = summarize_evidence(found.run, found.evidence, "")
        return emit_finished(turn, replace(result, verdict=proposal.verdict, proposal=proposal))
