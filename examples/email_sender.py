"""A web app that answers at once and sends its emails from a queue.

    python examples/email_sender.py                       # the app, with a worker inside it
    curl -d email=ada@example.org localhost:8000/signup
    curl -d email=ada@example.org localhost:8000/reset

Mail goes to the SMTP server in `SMTP_SERVER`, such as `localhost:25`; with none it is printed. To send from
processes of their own, run `rqprio work emails email_sender:send_email` in this folder. Its unit test, which needs
no server, is email_sender_test.py.
"""

import os
import smtplib
import sys
import threading
from email.message import EmailMessage
from urllib.parse import parse_qs
from wsgiref.simple_server import make_server

from rq_prio import Item, Queue, Worker

# Somebody is waiting for a reset, so it goes ahead of any backlog of welcomes.
EMAILS = {"/signup": ("Welcome", 0), "/reset": ("Reset your password", 10)}


def make_app(emails: Queue):
    def app(environ, start_response):
        if environ["REQUEST_METHOD"] != "POST" or environ["PATH_INFO"] not in EMAILS:
            start_response("404 Not Found", [])
            return []
        form = parse_qs(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)).decode(errors="replace"))
        address = form.get("email", [""])[0].strip()
        if "@" not in address or not address.isprintable() or len(address) > 254:
            start_response("400 Bad Request", [("Content-Type", "text/plain")])
            return [b"Give an email address.\n"]
        subject, priority = EMAILS[environ["PATH_INFO"]]
        # With a key, a second click while the first email waits or is being sent adds nothing.
        emails.add_if_absent({"to": address, "subject": subject}, key=f"{subject}:{address}", priority=priority)
        start_response("202 Accepted", [])
        return []

    return app


def deliver(message: EmailMessage) -> None:
    if server := os.environ.get("SMTP_SERVER"):
        with smtplib.SMTP(server, timeout=20) as smtp:
            smtp.send_message(message)
    else:
        print(f"{message['Subject']} -> {message['To']}", flush=True)


def send_email(item: Item, deliver=deliver) -> None:
    """Any exception, such as a mail server that is down, retries the item with backoff."""
    message = EmailMessage()
    message["From"], message["To"] = "app@example.org", item.payload["to"]
    message["Subject"] = item.payload["subject"]
    message.set_content("Hello!")
    try:
        deliver(message)
    except smtplib.SMTPRecipientsRefused as refusal:
        if any(code < 500 for code, _ in refusal.recipients.values()):
            raise
        item.fail(refusal)  # There is no such address, and another attempt would not change that.


def main(port: int = 8000) -> None:
    with Queue("emails") as emails, make_server("127.0.0.1", port, make_app(emails)) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Worker(emails, send_email, concurrency=4).run()  # Until SIGTERM or Ctrl-C.
        server.shutdown()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
