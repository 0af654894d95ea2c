"""Print every table of docs/figures.md, or those named. Nothing else should be running meanwhile."""

import argparse
from pathlib import Path

import platformdirs

import agreement
import behaviour
import code_search
import editor_speed
import heavy_tests
import large_project
import long_suite
import order_dependence
import real_bugs
import slips
import task_speed
from table import print_table

TABLES = {
    "tasks": ("Speed of a task", task_speed.rows),
    "editor-fix": ("A fix in an editor", editor_speed.fix_rows),
    "editor": ("The server in an editor", editor_speed.rows),
    "large": ("A large project", large_project.rows),
    "heavy": ("Heavy tests and large suites", heavy_tests.rows),
    "long": ("A long suite", long_suite.rows),
    "evidence": ("Evidence on real bugs", real_bugs.ranking_rows),
    "order": ("Order-dependent tests", order_dependence.rows),
    "agreement": ("The verdict against plain pytest", agreement.rows),
    "search": ("The search on real bugs", real_bugs.search_rows),
    "behaviour": ("The behaviour diff", behaviour.rows),
    "slips": ("The search on seeded slips", slips.rows),
    "meaning": ("Search by meaning, against ripgrep", code_search.rows),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    default = platformdirs.user_cache_path("proofmend-benchmarks")
    parser.add_argument("--folder", type=Path, default=default, help="where the projects are built and kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - TABLES.keys():
        parser.error(f"there is no table {unknown.pop()}; choose from {', '.join(TABLES)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.tables or TABLES:
        title, rows = TABLES[name]
        print_table(title, rows(arguments.folder.resolve()))


if __name__ == "__main__":
    main()
