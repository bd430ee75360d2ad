-- For the assembled scripts: see scripts/check_lua.py.
std = "lua51"
read_globals = { "redis", "cjson", "struct", "KEYS", "ARGV" }
max_line_length = 120
