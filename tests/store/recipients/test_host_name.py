"""The host keeps its name on the bus when the machine's changes."""

import socket

import pytest

from dingbus import Bus, InvalidInput, settings
from dingbus.runtime import heartbeat
from dingbus.store.backend.store import Store
from dingbus.store.recipients import host_name


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Moves this process to a machine with the given name and id."""
    monkeypatch.delenv("DINGBUS_HOST")
    monkeypatch.setattr(settings, "_MACHINE_ID", tmp_path / "machine-id")

    def become(name, machine_id=""):
        monkeypatch.setattr(socket, "gethostname", lambda: name)
        (tmp_path / "machine-id").write_text(machine_id)

    return become


@pytest.mark.parametrize("machine_id", ["", "1234\n"])
def test_the_first_name_is_kept(machine, monkeypatch, machine_id):
    machine("Laptop.local", machine_id)
    assert settings.host() == "laptop.local"
    assert not settings.home().exists()
    settings.name_new_home()
    machine("dhcp-17", machine_id)
    assert settings.host() == "laptop.local"
    monkeypatch.setenv("DINGBUS_HOST", "chosen")
    assert settings.host() == "chosen"
    monkeypatch.delenv("DINGBUS_HOST")
    assert settings.host() == "laptop.local"


def test_machines_that_share_a_home_stay_apart(machine):
    for name, machine_id, kept in (("a", "1", "a"), ("b", "2", "b"), ("c", "1", "a")):
        machine(name, machine_id)
        settings.name_new_home()
        assert settings.host() == kept


def test_the_file_may_be_edited(machine):
    machine("laptop")
    settings.name_new_home()
    (settings.home() / "host").write_bytes(b"\xef\xbb\xbfDev3\r\n\r\n")
    assert settings.host() == "dev3"
    (settings.home() / "host").write_text("two words")
    with pytest.raises(InvalidInput, match="home/host: 'two words' is not a name"):
        settings.host()


def test_a_home_that_cannot_be_made_is_no_obstacle(machine):
    machine("laptop")
    settings.home().write_text("")
    settings.name_new_home()
    assert settings.host() == "laptop"


def test_an_older_home_on_a_shared_bus_waits_for_its_own_name(machine, bus, server):
    settings.home().mkdir()
    (settings.home() / "up.lock").touch()
    machine("cafe")
    bus.add_recipient("ann", host="office")
    store = Store.open(server.url)
    for today, name in (("cafe", "cafe"), ("office", "office"), ("cafe", "office")):
        machine(today)
        assert host_name.keep(store) == name


def test_an_older_home_with_a_private_bus_returns_to_the_name_it_ran_under(machine, newcomer):
    for name in ("office", "far"):
        newcomer("recipient", "add", name, "--host", name, env={"DINGBUS_HOST": "office"})
    machine("cafe")
    assert host_name.keep(Store.open()) == "cafe"
    with heartbeat.announce(Store.open(), "worker", "office"):
        pass
    assert host_name.keep(Store.open()) == settings.host() == "office"


@pytest.mark.parametrize("today", ["office", "cafe"])
@pytest.mark.parametrize("kind", ["recipient", "source"])
def test_a_declaration_in_an_older_home_keeps_its_only_host(machine, newcomer, today, kind):
    newcomer("recipient", "add", "ann", "--exec", "true", env={"DINGBUS_HOST": "office"})
    machine(today)
    with Bus() as bus:
        if kind == "recipient":
            bus.add_recipient("bob", exec="true")
        else:
            bus.add_source("tick", to="ann", every="1d")
        assert [each["name"] for each in bus.status().hosts] == ["office"]
    machine("train")
    assert settings.host() == "office"


def test_no_name_is_kept_while_the_bus_cannot_be_asked(machine, tmp_path):
    settings.home().mkdir()
    (settings.home() / "up.lock").touch()
    machine("cafe")
    assert host_name.keep(Store.open(f"unix://{tmp_path}/absent")) == "cafe"
    assert settings.fixed_host() is None


def test_a_recipient_is_still_woken_after_the_machine_is_renamed(newcomer):
    def called(name):
        (folder := newcomer.folder / name).mkdir()
        (folder / "sitecustomize.py").write_text(
            f"import socket\nsocket.gethostname = lambda: {name!r}"
        )
        return {"DINGBUS_HOST": "", "PYTHONPATH": str(folder)}

    newcomer("recipient", "add", "ann", "--exec", "true", env=called("office"))
    up = newcomer("up", "--detach", "--concurrency", 1, "--json", env=called("cafe"))
    assert up.json["host"] == "office"
    sent = newcomer("emit", "ann", "--source=ci", "--event-id=1", "--wait=60s", "--json")
    assert sent.json["delivery"] == "delivered"
