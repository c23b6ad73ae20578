import pytest

from dingbus import InvalidInput, manifest
from dingbus.manifest import references

FILE = """
[recipients.ops]
quiet = "22:00-07:00"
[recipients.ada]

[sources.plain]
cron = "@daily"
command = "true"

[sources.own]
cron = "@daily"
command = "true"
to = "ada"
tz = "UTC"
skip_empty = false
env = {B = "own"}

[sources.followed]
follow = true
command = "true"

[sources.reminder]
every = "1d"

[expectations.ran]
recipient = "ops"
source = "plain"
cron = "@daily"
grace = "1h"

[routes.ci]
open = true

[routes.followed]
open = true
subscribers = "ada"

[Defaults]
"""


def test_a_default_goes_wherever_it_is_lacking_and_of_use(tmp_path):
    path = tmp_path / "dingbus.toml"
    defaults = (
        'to = "ops"\nTZ = "Asia/Tokyo"\nskip-empty = true\ndir = "work"\nenv = {A = "a", B = "b"}'
    )
    path.write_text(FILE + defaults)
    found = manifest.load(path)
    work, both = str(tmp_path / "work"), {"A": "a", "B": "b"}
    assert [(s.to, s.tz, s.skip_empty, s.dir, s.env) for s in found.sources.values()] == [
        (("ops",), "Asia/Tokyo", True, work, both),
        (("ada",), "UTC", False, work, {"A": "a", "B": "own"}),
        (("ops",), "UTC", False, work, both),
        (("ops",), "Asia/Tokyo", False, None, {}),
    ]
    assert found.expectations["ran"].tz == found.recipients["ops"].tz == "Asia/Tokyo"
    assert (found.recipients["ada"].tz, found.recipients["ada"].dir) == ("UTC", None)
    assert [route.recipients for route in found.routes.values()] == [("ops",), ()]


def test_a_mistake_in_the_defaults_is_named_once(tmp_path):
    path = tmp_path / "dingbus.toml"
    path.write_text(FILE + 'to = "opss"\ntz = "Tokio"\ntimeot = "1m"\ncron = "@daily"')
    with pytest.raises(InvalidInput) as refusal:
        references.check(path)
    keys = sorted(each["key"] for each in refusal.value.details["mistakes"])
    assert keys == ["defaults.cron", "defaults.timeot", "defaults.to", "defaults.tz"]
