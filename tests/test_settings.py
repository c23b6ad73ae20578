"""The default home. If it moved, a user's bus would seem to be gone."""

import os
import sys

import pytest
from platformdirs.macos import MacOS
from platformdirs.unix import Unix

from dingbus import InvalidInput, settings


@pytest.mark.parametrize(("platform", "folders"), [("linux", Unix), ("darwin", MacOS)])
@pytest.mark.parametrize("xdg", [None, "", " ", "relative", "/data", "/my data/"])
@pytest.mark.parametrize("home", [None, "", "relative", "/", "/home/ann/"])
def test_it_is_where_platformdirs_puts_it(monkeypatch, platform, folders, xdg, home):
    given = {"XDG_DATA_HOME": xdg, "HOME": home}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {k: v for k, v in given.items() if v is not None})
        patch.setattr(sys, "platform", platform)
        assert settings.home() == folders("dingbus").user_data_path


def test_a_user_with_no_home_folder_is_told_what_to_set(monkeypatch):
    for name in ("DINGBUS_HOME", "XDG_DATA_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 7)
    with pytest.raises(InvalidInput, match="Set DINGBUS_HOME"):
        settings.home()
