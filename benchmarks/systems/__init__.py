"""What is measured: dingbus, and one module for each peer, which its workers also load."""

import os

URL_VARIABLE = "BENCHMARK_REDIS_URL"


def url():
    """The peers' server. There is no default, so none of them can reach a real Redis."""
    return os.environ[URL_VARIABLE]
