"""Run `explain`, `verify` with the true fix, and `fix` with no model on each real bug."""

import argparse
from pathlib import Path

from cases import Case, made_cases


def explain(case: Case) -> tuple[int | None, str]:
    """The faulty function's rank."""
    result = case.proofmend("explain", *case.failing)
    places = [(suspect["file"], suspect["function"]) for suspect in result["suspects"]]
    rank = places.index((case.file, case.function)) + 1 if (case.file, case.function) in places else None
    return rank, f"rank {rank} of {len(places)}, brief {len(result['brief']) // 4} tokens{_error(result)}"


def verify(case: Case) -> tuple[bool, str]:
    result = case.proofmend("verify", "--patch", "-", *case.failing, given=case.true_fix())
    tests = result["tests"]
    said = f"{result['verdict']}, ran {tests['ran']} of {tests['collected']} in {result['seconds']:.0f} s"
    return result["verdict"] == "verified", "; ".join([said, *result["reasons"]]) + _error(result)


def fix(case: Case) -> tuple[bool, str]:
    result = case.proofmend("fix", "--model", "none", "--dry-run", *case.failing)
    said = "; ".join([f"{result['verdict']} in {result['seconds']:.0f} s", *result["reasons"]]) + _error(result)
    offer = f"\n{result['diff']}the true fix:\n{case.true_fix().decode()}" if result["diff"] else ""
    return bool(offer), said + offer


def _error(result: dict) -> str:
    return f" ERROR {result['error']['message']}" if "error" in result else ""


def main() -> None:
    jobs = {job.__name__: job for job in (explain, verify, fix)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the projects are built and kept")
    parser.add_argument("cases", nargs="*", help="parts of ids (default: all)")
    parser.add_argument("--only", choices=jobs, action="append")
    arguments = parser.parse_args()
    cases = made_cases(arguments.folder, arguments.cases)
    for name in arguments.only or jobs:
        values = []
        for case in cases:
            value, said = jobs[name](case)
            values.append(value)
            print(f"{name} {case.id}: {said}", flush=True)
        if name == "explain":
            first, near = (sum(bool(rank and rank <= most) for rank in values) for most in (1, 5))
            print(f"== the faulty function is first in {first} of {len(cases)}, and in the top 5 in {near}")
        else:
            print(f"== {'verified' if name == 'verify' else 'offers'}: {sum(values)} of {len(cases)}")


if __name__ == "__main__":
    main()
