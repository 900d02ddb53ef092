import gc

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("helpers")
gc.set_threshold(100_000)  # compiling makes millions of objects, which the collector would keep rescanning


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture(autouse=True, scope="session")
def _with_no_function_compiled(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCVERIFY_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        yield
