import pytest

from pyreg.simulate.study import simulate_study


@pytest.fixture
def no_figures(monkeypatch):
    """The report's figures take most of a small study's time, and other tests draw them."""
    monkeypatch.setattr("pyreg.pipeline.report.pictures.BUDGET_BYTES", 0)


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return simulate_study(folder, groups=3, donors=2, cells=300, genes=50, drive=0.2)
