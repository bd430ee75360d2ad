from scripts.check_lua import problems

LIBRARY = "local LIMIT = 1\nlocal function first() return LIMIT end\nlocal function second() return 2 end\n"


def check(folder, *bodies):
    library = folder / "shared.lua"
    library.write_text(LIBRARY)
    scripts = [folder / f"script{number}.lua" for number in range(len(bodies))]
    for script, body in zip(scripts, bodies, strict=True):
        script.write_text(f"{LIBRARY}{body}\n")
    return "\n".join(problems(scripts, [library]))


def test_a_script_need_not_use_all_of_a_library(tmp_path):
    assert check(tmp_path, "return first(KEYS[1])", "return second(ARGV[1])") == ""


def test_a_library_function_that_no_script_uses_is_reported(tmp_path):
    assert check(tmp_path, "return first()") == "lib/shared.lua: no script uses second"


def test_a_scripts_own_unused_locals_globals_and_syntax_errors_are_reported(tmp_path):
    report = check(tmp_path, "local spare = first()\nleak = second()", "return (")
    assert "unused variable 'spare'" in report
    assert "global variable 'leak'" in report
    assert "script1.lua:5: (E011)" in report
