from tests.bench.storm import storm


async def test_a_short_storm(tmp_path):
    result = await storm(tmp_path, kills=6, seed=3)
    assert result["commands"] and result["answered before the storm ended"]
    assert not any(result["wrong"].values()), result
