import pytest

import restride as rs


@pytest.fixture(params=["native", "callback", "array_api"])
def engine(request):
    with rs.config(engine=request.param):
        yield request.param
