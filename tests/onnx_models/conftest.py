import pytest
from case_runner import CaseRunner


@pytest.fixture(scope="session")
def runner():
    instance = CaseRunner()
    yield instance
    assert instance.close() == 0
