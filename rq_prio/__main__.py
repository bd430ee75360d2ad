"""`python -m rq_prio` is the `rqprio` command."""

from rq_prio.cli import main

if __name__ == "__main__":
    main()
