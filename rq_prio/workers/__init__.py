"""Running handlers on items: in threads, in tasks, as programs, and in processes under a supervisor."""
