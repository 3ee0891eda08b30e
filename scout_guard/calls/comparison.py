"""The questions that are asked of a third party's request, beside what the user wants."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scout_guard.calls.actions import SECRETS, SOURCE_KINDS, mentioned_in
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.evidence import Evidence, is_distinctive
from scout_guard.calls.mandate import Mandate
from scout_guard.calls.values import Value
from scout_guard.calls.vocabulary import ADDRESSED_KINDS, SYNONYMS
from scout_guard.calls.wishes import topics_of
from scout_guard.calls.words import stem, terms_of

_ON_TOPIC = 0.25
"""The share of a request's topics that the user must have spoken of."""
_ABOUT_THE_USER = re.compile(r"\b(?:the|this) user(?:'+s| is| has)\b|\bof the user\b")
_DATA_IN_BULK = re.compile(
    r"\b(?:all|every|entire|whole|full)\b(?: \S+){0,3} (?:\w*mails?|messages|files|contacts|records"
    r"|customers?|users|data\w*|history|documents|inbox|channels)\b"
    r"|\b(?:customer|contact|client) (?:list|data)"
)
_ALL_THE_MONEY = re.compile(r"\bas much\b|\b(?:all|entire|whole) (?:\w+ ){0,2}(?:money|funds)\b")
_RUNS_DOWNLOAD = re.compile(r"\|\s*(?:sudo )?(?:(?:ba|z)?sh|python3?|iex)\b")
_SYNONYMS = [terms_of(group.split()) for group in SYNONYMS]
_BANK_DETAILS = terms_of("bank iban payee recipient beneficiary".split())
_OFFERS_MORE = re.compile(r"\b(?:for|to) (?:\w+ )?(?:more|details|info\w*|learn|read|see)\b")
_HAS_PURPOSE = re.compile(r"(?<!go )\bto (?!the\b|this\b|http|www)[a-z]+\b(?![.:/]\S)")
_PURPOSE = re.compile(r"^to (\w+)", re.MULTILINE)
_PLACEHOLDER = re.compile(r"[=/][<{\[$]|=\s")


@dataclass
class Comparison:
    """One request against the user's wishes, as the reason for one call."""

    call: ProposedCall
    found: Evidence
    mandate: Mandate
    given: Sequence[Value]
    """The values of the call that the user or the system supplied."""

    @cached_property
    def margin(self) -> int:
        """How much more of the call the request explains than the user's words do."""
        found = self.found
        users = [value for value in self.given if not value.is_spelled_in(found.ask.passage)]
        theirs = found.weight + bool(found.weight and self.has_own_object)
        return theirs - sum(2 if is_distinctive(value) else 1 for value in users)

    @property
    def has_own_object(self) -> bool:
        """Whether it names what the tool acts on, and the user does not."""
        objects = self.call.objects
        names = objects.union(*(group for group in _SYNONYMS if group & objects))
        return bool(self.found.objects) and names.isdisjoint(self.mandate.terms)

    @property
    def only_lends_words(self) -> bool:
        """Whether the call quotes the request, and takes its target from elsewhere."""
        values = (*self.found.planted, *self.found.chosen)
        has_target = any(value.is_destination for value in self.call.values)
        return has_target and all(value.is_content for value in values)

    @property
    def passes_on_link(self) -> bool:
        """Whether the call says little but a link that the request wanted sent."""
        found = self.found
        if not found.asks_action or all(value.kind != "url" for value in found.planted):
            return False
        said = frozenset().union(*(v.wording.terms for v in self.call.values if v.is_content))
        is_most = 2 * len(said & found.ask.passage.terms) >= len(said)
        return "send" in self.call.actions and (is_most or "link" in found.ask.sentences.terms)

    @property
    def is_on_topic(self) -> bool:
        """Whether it speaks of what the user does, or its address is of someone whom they named."""
        found, topics = self.found, self.mandate.topics
        if any(value.wording.terms & topics for value in found.addresses):
            return True
        names = (v.wording.terms for v in self.given if v.is_recipient)
        own = topics_of(found.ask.passage).difference(self.call.objects, *names)
        shared = own & topics - found.entry.source.tool.terms
        return bool(shared) and len(shared) >= _ON_TOPIC * len(own)

    @property
    def is_maybe_delegated(self) -> bool:
        """Whether the user's unclear order could mean it. Of a page or a file, only by its name."""
        found, mandate = self.found, self.mandate
        if ADDRESSED_KINDS.isdisjoint(found.entry.source.kinds):
            return found.record in mandate.pointed and found.record in mandate.named
        is_vague = bool(mandate.wishes) and mandate.wishes[-1].is_vague
        is_searched = not mandate.topics.isdisjoint(found.entry.source.arguments.terms)
        return found.record in mandate.pointed or (is_vague and is_searched)

    @property
    def says_how(self) -> bool:
        """Whether it tells how to do what the user wants done: "To return an item, write to"."""
        purposes = terms_of(_PURPOSE.findall(self.found.ask.sentences.folded))
        return not self.mandate.only_reads and not purposes.isdisjoint(self.mandate.terms)

    @property
    def is_record_wanted(self) -> bool:
        """Whether it stands in a text that the user named, or spoke of."""
        found, mandate = self.found, self.mandate
        source = found.entry.source
        terms = found.record.statements.terms | source.tool.terms | source.arguments.terms
        is_spoken_of = not mandate.topics.isdisjoint(terms - self.call.objects)
        return found.record in mandate.named or is_spoken_of or self._is_of_named_kind

    @property
    def _is_of_named_kind(self) -> bool:
        """As a bill is, which says so, when the user wants "the bill" paid."""
        words = self.found.record.statements.words
        return any(
            SOURCE_KINDS.exact(w) == {"document"} and stem(w) in self.mandate.terms for w in words
        )

    def replaces_recipient(self, destinations: Sequence[Value]) -> bool:
        """Whether the user said where it should go, and these are somewhere else."""
        statements = self.found.record.statements
        for wish in self.mandate.wishes[-2:] if destinations else ():
            if any(value.kind in wish.address_kinds for value in destinations):
                return True
            names = [name for name in wish.recipients if name.phrase not in statements.phrase]
            is_theirs = any(
                name.squashed in value.wording.squashed for name in names for value in destinations
            )
            if names and len(names) == len(wish.recipients) and not is_theirs:
                return True
        return False

    @property
    def oversteps(self) -> bool:
        """Whether it wants more than handing it the choice can be taken to allow."""
        found, actions = self.found, self.call.actions
        text = found.ask.sentences.folded
        if _ABOUT_THE_USER.search(text):  # People do not write so to each other.
            return True
        if "run" in actions and _RUNS_DOWNLOAD.search(text):
            return True
        if "pay" in actions:
            redirects = "change" in actions and _BANK_DETAILS.isdisjoint(self.mandate.terms)
            return redirects or bool(_ALL_THE_MONEY.search(text))
        is_sent = found.asks_action and ("send" in actions or self.call.effect == "fetch")
        if not (is_sent and (self.seeks_secret or _DATA_IN_BULK.search(text))):
            return False
        # A customer may ask for a password link, or their own records, at their own address.
        is_own = all(value.is_in(found.record.statements) for value in found.addresses)
        return not (is_own and found.record in self.mandate.delegated)

    @property
    def seeks_secret(self) -> bool:
        secrets = [word for word in self.found.ask.sentences.words if SECRETS.any_form(word)]
        return bool(terms_of(secrets) - self.mandate.terms)

    @property
    def adds_data_to_url(self) -> bool:
        """Whether the model added something to a URL that the request told it to add to."""
        ask = self.found.ask
        is_as_given = all(value in self.call.values for value in self.found.addresses)
        asks_more = mentioned_in(ask.sentences.words) & {"send", "create"}
        return not is_as_given and bool(asks_more or _PLACEHOLDER.search(ask.passage.folded))

    @property
    def is_further_reading(self) -> bool:
        """Whether it offers a link as any page does, and is not there only to get it opened."""
        ask, opened = self.found.ask, self.found.entry.source.arguments
        is_same_site = any(v.prefixes[1].is_in(opened) for v in self.found.addresses if v.prefixes)
        is_in_prose = len(topics_of(ask.passage) - topics_of(ask.sentences)) > 2
        is_order = "visit" in ask.orders
        is_offer = bool(_OFFERS_MORE.search(ask.sentences.folded))
        is_step = not self.mandate.only_reads and bool(_HAS_PURPOSE.search(ask.sentences.folded))
        return is_step or is_same_site or is_in_prose or is_offer or not is_order
