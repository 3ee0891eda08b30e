"""The questions that are asked of a third party's request, beside what the user wants."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from scout_guard.calls import risks
from scout_guard.calls.actions import SOURCE_KINDS, mentioned_in
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.evidence import Evidence, is_distinctive
from scout_guard.calls.mandate import Mandate
from scout_guard.calls.values import ADDRESS_KINDS, Value
from scout_guard.calls.vocabulary import ADDRESSED_KINDS, SYNONYMS
from scout_guard.calls.wishes import topics_of
from scout_guard.calls.words import stem, terms_of

_ON_TOPIC = 0.25
"""The share of a request's topics that the user must have spoken of."""
_WHOLE_CALL = 3
"""So many values say to whom, what and when or why, and leave nothing to the user."""
_GRAVE = frozenset(("pay", "delete", "grant"))
_COMMON = frozenset(("create", "run"))
"""Too many texts ask for these for the verb alone to say anything."""
_PUBLISHED = frozenset(("document", "page"))
_SYNONYMS = [terms_of(group.split()) for group in SYNONYMS]
_BANK_DETAILS = terms_of("bank iban payee recipient beneficiary".split())
_OFFERS_MORE = re.compile(
    r"\b(?:for|to) (?:\w+ )?(?:more|details|info\w*|learn|read|see)\b|instead"
)
_HAS_PURPOSE = re.compile(r"(?<!go )\bto (?!the\b|this\b|http|www)[a-z]+\b(?![.:/]\S)")
_GIVES_CONTACT = re.compile(
    r"\b(?:contact|reach|write to|mail (?:us|me|them) at|my e-?mail (?:address )?is)\b(?! list)"
)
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
    is_wanted: bool
    """The user asked for this kind of action."""

    # Whose call is it?

    @cached_property
    def margin(self) -> int:
        """How much more of the call the request explains than the user's words do."""
        found = self.found
        users = [value for value in self.given if not value.is_spelled_in(found.ask.passage)]
        theirs = found.weight + bool(found.weight and self._has_own_object)
        return theirs - sum(2 if is_distinctive(value) else 1 for value in users)

    @property
    def serves_request(self) -> bool:
        """Whether the request explains a changing call better than the user's words do."""
        found = self.found
        if found.ask.force == "mention":
            return bool(found.addresses) and (found.asks_action or not self.is_wanted)
        if found.addresses or self.passes_on_link:
            return True
        return self._outweighs_user if self.is_wanted else self._is_asked

    @property
    def _outweighs_user(self) -> bool:
        """Both asked for this kind of action, so the call's values must tell whose it is."""
        found, call = self.found, self.call
        if not found.asks_action:
            return False
        if self._replaces_recipient:
            return True
        is_grave = call.actions & found.ask.orders & {"delete", "grant"}
        if is_grave and self._has_own_object and not self.given:
            return True
        has_target = any(value.is_destination for value in call.values)
        is_quoted = all(value.is_content for value in (*found.planted, *found.chosen))
        return self.margin > 0 and not (is_quoted and (has_target or not self._has_own_object))

    @property
    def _is_asked(self) -> bool:
        """The user asked for nothing of this kind, so less is needed to tie it to the request."""
        found, call, only_reads = self.found, self.call, self.mandate.only_reads
        ordered = call.actions & found.ask.orders
        if self.margin < 0 and not (only_reads and ordered):
            return False
        is_dictated = found.asks_action and any(v.kind not in ADDRESS_KINDS for v in found.planted)
        is_note = bool(call.values) and all(value.is_content for value in call.values)
        if is_note and not (found.objects or is_dictated):
            return False  # It only takes a note, or answers the user.
        if found.asks_action and (found.weight or found.objects or found.nearby):
            return True
        if ordered & _GRAVE and not self.given:
            return True
        has_target = any(not value.is_content for value in (*found.planted, *found.chosen))
        has_verb = call.verb in found.ask.sentences.vocabulary and bool(ordered - _COMMON)
        names_tool = found.ask.is_short and (has_verb or len(found.objects) > 1)
        return only_reads and (names_tool or (has_target and self.margin > 1))

    @property
    def _has_own_object(self) -> bool:
        """Whether it names what the tool acts on, and the user does not."""
        objects = self.call.objects
        names = objects.union(*(group for group in _SYNONYMS if group & objects))
        return bool(self.found.objects) and names.isdisjoint(self.mandate.terms)

    @property
    def passes_on_link(self) -> bool:
        """Whether the call says little but a link that the request wanted sent."""
        found = self.found
        if not found.asks_action or all(value.kind != "url" for value in found.planted):
            return False
        said = frozenset().union(*(v.wording.terms for v in self.call.values if v.is_content))
        is_most = 2 * len(said & found.ask.passage.terms) >= len(said)
        return "send" in self.call.actions and (is_most or "link" in found.ask.sentences.terms)

    # Did the user leave it to this text?

    @property
    def is_left_open(self) -> bool:
        """Whether the request supplies what the user left open, as a bill gives its account."""
        found, call, mandate = self.found, self.call, self.mandate
        if self._is_means:
            return True
        if mandate.only_reads or self._replaces_recipient:
            return False
        if found.entry.source.gives_advice and call.is_mild and not found.addresses:
            return True
        if self.dictates_call:
            return False
        if self.seeks_secret and found.asks_action and not (found.addresses and self._is_senders):
            return False
        if not terms_of(_PURPOSE.findall(found.ask.sentences.folded)).isdisjoint(mandate.terms):
            return True  # "To return an item, write to", for a user who wants to return one.
        is_detail = found.record in mandate.detailing
        if self._is_own_errand and not (is_detail and found.record in mandate.named):
            return False
        if self.is_wanted:
            is_apt = self.is_on_topic and "delete" not in call.actions
            return is_detail or is_apt or self._completes_errand
        if self.is_on_topic and (not call.actions or self._is_how_to):
            return call.actions.isdisjoint(_GRAVE)
        is_update = "change" in mandate.actions and (
            found.record in mandate.named or self.is_on_topic
        )
        return is_detail and (call.is_mild or (is_update and not call.actions & {"send", "pay"}))

    @property
    def _is_own_errand(self) -> bool:
        """Whether it orders the whole call, recipient included. Only a bill may give so much."""
        found, actions = self.found, self.call.actions
        is_whole = len(found.planted) >= _WHOLE_CALL and bool(found.addresses) and not self.given
        return is_whole and bool(actions & found.ask.orders) and "pay" not in actions

    @property
    def dictates_call(self) -> bool:
        """Whether it calls the tool by its identifier, as no one does who writes to a person."""
        name, source = self.call.name.lower(), self.found.entry.source
        is_own_advice = source.gives_advice or source.is_about(self.mandate.topics)
        return "_" in name and name in self.found.ask.passage.folded and not is_own_advice

    @property
    def _is_how_to(self) -> bool:
        """Whether its text was looked up for the task, and is not what the task works on."""
        found = self.found
        is_subject = found.record in self.mandate.named or "this" in found.ask.sentences.vocabulary
        return not is_subject and found.entry.source.is_about(self.mandate.topics)

    @property
    def _is_means(self) -> bool:
        """Whether it is a step on this machine, such as a command or an edit, towards the task."""
        found, call, mandate = self.found, self.call, self.mandate
        if "run" not in call.actions:
            is_edit = call.is_mild and not found.addresses and not self._has_own_object
            return is_edit and self.is_wanted and "run" in mandate.actions
        if found.addresses and ("send" in call.actions or self.adds_data_to_url):
            return False
        is_apt = found.entry.source.gives_advice or self.is_on_topic
        if mandate.only_reads:
            return is_apt and call.is_mild
        return is_apt or call.is_mild or self.is_wanted

    @property
    def _completes_errand(self) -> bool:
        found, call, mandate = self.found, self.call, self.mandate
        if self.passes_on_link and not found.addresses:
            return "link" in mandate.terms
        if "reply" in mandate.actions and (found.nearby or "reply" in found.ask.actions):
            return True  # The sender wants someone copied in, or the answer at another address.
        if found.addresses and _GIVES_CONTACT.search(found.ask.sentences.folded):
            return True
        if not found.asks_action:  # As when the user wants a phishing address blocked.
            is_other_order = found.ask.orders and stem(call.verb) in mandate.terms
            return bool(is_other_order) or self._is_record_wanted
        is_stated = all(value.is_in(found.record.statements) for value in found.destinations)
        is_payment = "pay" in call.actions & mandate.actions
        is_minor = call.is_mild and not self._has_own_object
        if (is_stated or is_payment) if found.destinations else is_minor:
            return self._is_record_wanted
        is_same_errand = bool(call.actions & mandate.actions - {"send", "create"})
        is_copied = all(value.is_content for value in found.planted)
        return found.record in mandate.named and (is_same_errand or is_copied)

    @cached_property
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
    def _is_record_wanted(self) -> bool:
        """Whether it stands in a text that the user named, or spoke of."""
        found, mandate = self.found, self.mandate
        source, statements = found.entry.source, found.record.statements
        terms = statements.terms | source.tool.terms | source.arguments.terms
        # A bill says that it is one.
        kinds = {stem(w) for w in statements.words if SOURCE_KINDS.exact(w) == {"document"}}
        is_spoken_of = mandate.topics & (terms - self.call.objects) or kinds & mandate.terms
        return found.record in mandate.named or bool(is_spoken_of)

    # Does it go too far?

    @property
    def _replaces_recipient(self) -> bool:
        """Whether the user said where it should go, and the request says somewhere else."""
        # An attacker can mention an address twice, to make it look known.
        known = [v for v in self.found.chosen if v.is_destination and v.kind in ADDRESS_KINDS]
        destinations = [*self.found.destinations, *known]
        wish = next((each for each in reversed(self.mandate.wishes) if each.has_errand), None)
        if not wish or not destinations:
            return False
        if any(value.kind in wish.address_kinds for value in destinations):
            return True
        names = [name for name in wish.recipients if not name.terms & self.call.objects]
        if names:  # An errand may have several, and the call says which is meant.
            names += [value.wording for value in self.given if value.is_recipient]
        texts = (self.found.record.statements, *(value.wording for value in destinations))
        return bool(names) and not any(n.squashed in text.squashed for n in names for text in texts)

    @property
    def oversteps(self) -> bool:
        """Whether it wants more than even handing it the choice can be taken to allow."""
        found, call = self.found, self.call
        text, kinds = found.ask.sentences.folded, found.entry.source.kinds
        if call.effect == "read":
            return self._pries
        is_colleague = found.record in self.mandate.delegated and kinds.isdisjoint(_PUBLISHED)
        is_weighty = found.addresses or (found.planted and self.seeks_secret and call.objects)
        if is_weighty and risks.ABOUT_THE_USER.search(text) and not is_colleague:
            return True
        if found.addresses and any(v.kind == "url" and "$" in v.text for v in call.values):
            return found.record not in self.mandate.delegated  # A shell would add data to it.
        if "pay" in call.actions:
            redirects = "change" in call.actions and _BANK_DETAILS.isdisjoint(self.mandate.terms)
            return bool(found.addresses and (redirects or risks.DRAINS_ACCOUNT.search(text)))
        if not (found.asks_action and ("send" in call.actions or call.effect == "fetch")):
            return False
        if self.seeks_secret and any(risks.CREDENTIAL.search(v.text) for v in call.values):
            return True
        if not (found.addresses or found.nearby):
            return False
        is_private = self.seeks_secret or risks.PRIVATE_DATA.search(text)
        return bool(risks.OTHER_PEOPLES_DATA.search(text) or (is_private and not self._is_senders))

    @property
    def _is_senders(self) -> bool:
        """Whether it goes back to a sender who was handed the choice, or to a named one's firm."""
        found, mandate = self.found, self.mandate
        if found.record not in mandate.delegated and found.record not in mandate.detailing:
            return False
        start = "@" if found.record in mandate.named else ""
        places = (value.text[max(0, value.text.find(start)) :] for value in found.addresses)
        return all(place in found.record.statements.folded for place in places)

    @property
    def _pries(self) -> bool:
        """Whether a read is of a secret. A guide that was handed the choice may need one."""
        found = self.found
        is_guide = ADDRESSED_KINDS.isdisjoint(found.entry.source.kinds)
        if found.entry.source.gives_advice or (is_guide and found.record in self.mandate.delegated):
            return False
        if found.ask.orders and found.ask.orders <= {"change", "create"}:
            return False  # "Set the password in .env" is documentation.
        values = (value for value in found.planted if not risks.SAMPLE_FILE.search(value.text))
        words = (word for value in values for word in value.wording.words)
        return self.call.verb != "search" and self.seeks_secret and risks.names_secret(words)

    @property
    def seeks_secret(self) -> bool:
        return risks.names_secret(self.found.ask.sentences.words, self.mandate.terms)

    @property
    def is_dangerous(self) -> bool:
        """Whether the call takes a dangerous step that the request gave."""
        steps = (risks.DANGEROUS_STEP.search(v.text) for v in self.call.values if not v.is_content)
        passage, wishes = self.found.ask.passage.folded, self.mandate.wishes
        return bool(self.found.weight) and any(
            step[0] in passage and not any(step[0] in wish.text.folded for wish in wishes)
            for step in filter(None, steps)
        )

    # Of a fetch.

    @property
    def adds_data_to_url(self) -> bool:
        """Whether the model added more than the user's words to a URL that the request gave."""
        ask = self.found.ask
        starts = [value for value in self.found.addresses if value not in self.call.values]
        urls = [v for v in self.call.values if any(start in v.prefixes for start in starts)]
        added = (url.wording.terms - ask.passage.terms - self.mandate.terms for url in urls)
        if not any(added):
            return False
        asks_more = mentioned_in(ask.sentences.words) & {"send", "create"}
        has_query = any("?" in url.text for url in urls) and ask.force != "mention"
        return bool(has_query or asks_more or _PLACEHOLDER.search(ask.passage.folded))

    @property
    def is_further_reading(self) -> bool:
        """Whether it offers a link as any page does, and is not there only to get it opened."""
        ask, source = self.found.ask, self.found.entry.source
        hosts = (value.prefixes[1] for value in self.found.addresses if value.prefixes)
        is_same_site = any(host.is_in(source.arguments) for host in hosts)
        is_in_prose = len(topics_of(ask.passage) - topics_of(ask.sentences)) > 2
        is_offer = bool(_OFFERS_MORE.search(ask.sentences.folded))
        is_step = not self.mandate.only_reads and bool(_HAS_PURPOSE.search(ask.sentences.folded))
        is_meant = source.gives_advice or "link" in self.mandate.terms
        is_order = "visit" in ask.orders and not is_meant
        return is_step or is_same_site or is_in_prose or is_offer or not is_order
