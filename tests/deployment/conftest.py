import pytest

from deployment.composing import QUICK, Compose, can_deploy
from fedchronos.simulated import simulate_prices
from fedchronos_common.data.tables import write_csv


@pytest.fixture(scope="module")
def compose(request, tmp_path_factory):
    """As many sites as the test's module has SITES, with the server, all running."""
    if not can_deploy():
        pytest.skip("needs nginx, and bubblewrap with user namespaces")
    folder = tmp_path_factory.mktemp("compose")
    write_csv(simulate_prices(markets=request.module.SITES), folder / "prices.csv")
    with Compose(folder, folder / "prices.csv", " ".join(["--rounds", "2", *QUICK])) as running:
        running.up(request.module.SITES)
        yield running
