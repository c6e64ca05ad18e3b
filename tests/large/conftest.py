import pytest

from betahat.data.sources import opening, scan


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Makes every file and lazy frame count as large, and come in blocks of 700 rows."""
    monkeypatch.setattr(scan, "MOST_CELLS_IN_MEMORY", 0)
    monkeypatch.setattr(scan, "_BLOCK_ROWS", (700, 700))
    monkeypatch.setattr(opening, "LARGE_FILE", 0)


@pytest.fixture(scope="session")
def cluster():
    from distributed import LocalCluster

    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": None,
    }
    with LocalCluster(n_workers=2, processes=True, silence_logs=50, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        connected.wait_for_workers(2)
        yield connected
