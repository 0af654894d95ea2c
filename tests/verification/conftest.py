import pytest

pytest.register_assert_rewrite("tests.verification.recording")

from tests.verification.recording import Recording  # noqa: E402
from tests.verification.samples import calculator  # noqa: E402


@pytest.fixture
def recording(request):
    return Recording(request.node)


@pytest.fixture
def calc(project):
    return project.write(calculator.FILES)
