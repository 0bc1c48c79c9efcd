import os
from pathlib import Path

import pytest
from hypothesis import settings

DATA = Path(os.environ.get("XCAUSAL_DATA", Path(__file__).parents[2] / "shared" / "data"))

os.environ.pop("TQDM_DISABLE", None)  # some tests read the progress bar
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("CARTOPY_DATA_DIR", str(DATA / "natural_earth"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=600)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real files, which are not part of the project."""
    if not DATA.is_dir():
        pytest.skip("the real data are absent: set XCAUSAL_DATA to their folder")
    return DATA
