import pytest
import scipy.linalg  # noqa: F401 - so that its BLAS is limited too
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _with_one_blas_thread():
    with threadpool_limits(1):
        yield
