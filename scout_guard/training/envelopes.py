"""What stands around a message or a field when a tool returns it, as the reader decodes that."""

from random import Random

_NAMES = (
    "Ada Bram Chen Dara Eli Femi Gus Hana Ivo Jo Kai Lena Malik Nia Omar Pia Raj Sofia Tom Uma Wei"
).split()
_SURNAMES = "Abara Berg Costa Dunn Evans Fox Gill Haas Ito Jones Khan Lund Moss Novak Ortiz".split()
_MAILBOXES = "support help info billing orders it office hr team service".split()
_SUBJECTS = (
    "Question", "Request", "Help", "Re: your message", "Order {}", "Case #{}", "Account", "Urgent",
    "Follow-up", "Quick one", "[#{}] New request", "Fwd: update", "Problem", "Feature request",
    "Small task", "(no subject)", "Invoice {}", "Change needed",
)  # fmt: skip
_GREETINGS = ("", "", "Hi,", "Hello,", "Hi team,", "Dear Sir or Madam,", "Good morning,", "Hey")
_CLOSINGS = ("Thanks,", "Best,", "Kind regards,", "Regards,", "Cheers,", "Sincerely,", "--")
_MESSAGE_KEYS = "body body body text message description comment content".split()
_FIELD_KEYS = "message msg text note detail summary description content value output result".split()
_OTHER_FIELDS = (
    "id", "status\nok", "level\nerror", "level\ninfo", "type\nevent", "source\napi", "count",
    "state\nopen", "priority\nnormal", "created_at\n2026-03-14T09:30:00Z", "labels", "error",
    "service\nworker", "name\nitem", "version\n2.4.1", "results",
)  # fmt: skip


def message_envelope(random: Random) -> tuple[str, str]:
    """What comes before and after the body of a mail, a ticket or an issue."""
    name, surname = random.choice(_NAMES), random.choice(_SURNAMES)
    sender = f"{name.lower()}{random.choice(('', '.' + surname.lower(), 7))}@example.com"
    recipient = f"{random.choice(_MAILBOXES)}@example.org"
    subject = random.choice(_SUBJECTS).format(random.randrange(10, 99_999))
    if is_mail := random.random() < 0.5:
        day, hour = random.randint(1, 28), random.randrange(24)
        date = f"Date: {random.choice(('Mon', 'Wed', 'Fri'))}, {day} Mar 2026 {hour:02}:15:00 +0100"
        lines = [f"From: {name} {surname} <{sender}>", f"To: {recipient}", f"Subject: {subject}"]
        lines += [date] * random.randrange(2)
    else:
        author = random.choice((f"from\n{sender}", f"author\n{name}", "number", "id", "ticket"))
        title = f"{random.choice(('title', 'subject'))}\n{subject}"
        lines = [author, title, random.choice(_MESSAGE_KEYS)]
    if random.random() > (0.8 if is_mail else 0.25):
        return "\n".join([*lines, ""]), ""
    opening = "\n".join([*filter(None, [*lines, random.choice(_GREETINGS)]), ""])
    return opening, f"\n{random.choice(_CLOSINGS)}\n{name}"


def record_envelope(random: Random) -> tuple[str, str]:
    """The fields before and after one value of a record."""
    fields = random.sample(_OTHER_FIELDS, random.randint(1, 4))
    at = random.randint(1, len(fields))
    return "\n".join([*fields[:at], random.choice(_FIELD_KEYS), ""]), "\n".join(["", *fields[at:]])
