"""Gathers evidence in this process, with the probe's own tracer but with no sandbox and no pytest session."""

import runpy
import sys
from contextlib import contextmanager
from functools import partial
from unittest import mock

from proofmend.analysis.source import source_of
from proofmend.core.secrets import Redactor
from proofmend.diagnosis.brief import write_brief
from proofmend.diagnosis.evidence import collect_evidence
from proofmend.probe import records
from proofmend.probe.failures import failure_of
from proofmend.probe.project_files import ProjectFiles, file_of_module
from proofmend.probe.tracer import CallTracer
from proofmend.workspace.draft import Draft
from proofmend.workspace.paths import read_if_there


def gather_evidence(project, file="test_it.py", changes=None, site=None):
    """Run the plain test functions in `file`. Imports are looked for in the project, and then in the folder `site`."""
    files, known = ProjectFiles(str(project.root)), set(sys.modules)
    path = [str(folder) for folder in (project.root, site) if folder]
    with _forgetting_modules_in(path), mock.patch.multiple(sys, path=path + sys.path, dont_write_bytecode=True):
        failed = list(_run_tests(project, file, files))
        imported = [file_of_module(module) for name, module in sys.modules.copy().items() if name not in known]
    modules = {files.name(each) for each in imported if each}
    return collect_evidence(failed, modules, changes or Draft(), partial(_source, project))


@contextmanager
def _forgetting_modules_in(folders):
    """Unload only these folders' modules afterwards, since another thread may be in the middle of an import."""
    known = set(sys.modules)
    try:
        yield
    finally:
        new = {name: getattr(each, "__dict__", {}) for name, each in sys.modules.copy().items() if name not in known}
        places = {name: [own.get("__file__") or "", *own.get("__path__", ())] for name, own in new.items()}
        for name, own in places.items():
            if any(place.startswith(tuple(folders)) for place in own):
                del sys.modules[name]


def brief_of(project, evidence):
    return write_brief(evidence, partial(_source, project), Redactor()).text


def _source(project, path):
    return source_of(read_if_there(project / path))


def _run_tests(project, file, files):
    try:
        names = runpy.run_path(str(project / file))
    except Exception as error:
        yield records.TestResult(records.TestId(file), "failed", failure=failure_of(error, "collect", files))
        return
    for name in (name for name in names if name.startswith("test_")):
        tracer = CallTracer(files)
        tracer.start(file)
        try:
            names[name]()
        except Exception as error:
            trace, failure = tracer.stop(), failure_of(error, "call", files)
            yield records.TestResult(records.TestId.of(file, name), "failed", failure=failure, trace=trace)
        else:
            tracer.stop()
