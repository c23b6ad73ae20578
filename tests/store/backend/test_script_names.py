"""A name that a script lacks fails only when its line runs, so this reads the compiled scripts."""

import io
import re
import struct
from pathlib import Path

from lupa import lua51

from dingbus import store
from dingbus.store.backend import scripts

STORE = Path(store.__file__).parent
GIVEN = {
    "ARGV", "KEYS", "cjson", "redis",
    "assert", "error", "ipairs", "math", "next", "pairs", "pcall", "rawget", "select",
    "setmetatable", "string", "table", "tonumber", "tostring", "type", "unpack",
}  # fmt: skip
HEADER_BYTES, GET_GLOBAL, SET_GLOBAL = 12, 5, 7
compile_lua = lua51.LuaRuntime(encoding=None).eval(
    "function(text) return string.dump(assert(loadstring(text))) end"
)


def globals_in(text):
    """The layout is that of ldump.c in Lua 5.1."""
    dump, names = io.BytesIO(compile_lua(text.encode())[HEADER_BYTES:]), set()

    def number(kind="i"):
        return struct.unpack(kind, dump.read(struct.calcsize(kind)))[0]

    def string():
        return dump.read(number("N"))[:-1]

    def several(read):
        return [read() for _ in range(number())]

    def constant():
        kind = number("B")
        return string() if kind == 4 else kind and number("d" if kind == 3 else "B")

    def function():
        string(), number(), number(), number()  # Its file, its lines and its sizes.
        code, constants = several(lambda: number("I")), several(constant)
        names.update(
            constants[each >> 14].decode() for each in code if each & 63 in (GET_GLOBAL, SET_GLOBAL)
        )
        several(function)
        several(number), several(lambda: (string(), number(), number())), several(string)

    function()
    return names - GIVEN


def test_no_script_uses_a_name_that_it_does_not_include():
    assert globals_in("local a = 1 return function() b = a + c end") == {"b", "c"}
    texts = {path: path.read_text() for path in STORE.rglob("*.lua")}
    included = set(re.findall(r"(?m)^--include (\S+)$", "\n".join(texts.values())))
    names = {f"{path.parent.name}/{path.stem}" for path in texts if path.parent.name != "lua"}
    lacking = {each: globals_in(scripts.load(each, flags=False).text) for each in names - included}
    assert {name: found for name, found in lacking.items() if found} == {}
