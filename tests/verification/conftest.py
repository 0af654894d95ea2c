import pytest

pytest.register_assert_rewrite("tests.verification.recording")

from tests.verification.recording import Recording  # noqa: E402


@pytest.fixture
def recording(request):
    return Recording(request.node)
