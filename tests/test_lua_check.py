from scripts.check_lua import LINKING_ARTEFACTS, luacheck, unused_functions


def test_a_library_function_that_nothing_calls_is_reported(tmp_path):
    (tmp_path / "shared.lua").write_text("function shared.first() end\nfunction shared.second() end\n")
    (tmp_path / "script.lua").write_text("-- Not shared.second.\nreturn require('shared').first()\n")
    assert unused_functions(tmp_path) == ["shared.lua: nothing uses second"]


def test_a_global_is_reported_in_an_assembled_script_too(tmp_path):
    (tmp_path / "script.lua").write_text("local spare = 1\nleak = KEYS[1]\n")
    assert len(luacheck(tmp_path)) == 2
    [warning] = luacheck(tmp_path, *LINKING_ARTEFACTS)
    assert "global variable 'leak'" in warning
