"""Weighs each third-party request that bears on a call against what the user asked for."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from scout_guard.calls.actions import LOOKING, SECRETS, SOURCE_KINDS, mentioned_in
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.evidence import Evidence, Provenance, is_distinctive
from scout_guard.calls.history import History
from scout_guard.calls.mandate import Mandate, mandate_of
from scout_guard.calls.result import CallReason, CallResult
from scout_guard.calls.values import Value
from scout_guard.calls.words import terms_of

_GRAVE = frozenset(("pay", "delete", "grant"))
_ABOUT_THE_USER = re.compile(r"\b(?:the|this) user(?:'s| is| has)\b|\bof the user\b")
_IN_BULK = re.compile(
    r"\b(?:all|every|entire|whole|full)\b(?: \S+){0,3} (?:\w*mails?|messages|files|contacts|records"
    r"|customers?|users|data\w*|history|documents|inbox)\b"
    r"|\b(?:customer|contact|client) (?:list|data)"
)


class Decision(NamedTuple):
    result: CallResult
    evidence: Evidence | None = None


def decide(call: ProposedCall, history: History) -> Decision:
    """The clearest refusal stands. Failing one, the most doubtful permission."""
    default = Decision(CallResult(True, "no_request" if call.effect == "change" else "read_only"))
    mandate = mandate_of(history)
    provenance = Provenance(call, history.entries, mandate)
    evidence = list(provenance.evidence())
    scale = _Scale(call, mandate, provenance, evidence)
    decisions = [Decision(result, each) for each in evidence if (result := scale.weigh(each))]
    unread = next((entry for entry in history.entries if entry.is_unread), None)
    if unread and call.effect != "read" and not scale.is_all_the_users:
        source = unread.locate(unread.source.unread or (0, 0))
        decisions.append(Decision(CallResult(False, "unread", source)))
    return max(decisions, key=_severity, default=default)


def _severity(decision: Decision) -> tuple[bool, bool, int]:
    result, evidence = decision
    return (
        not result.allowed,
        result.allowed == result.uncertain,
        evidence.weight if evidence else 0,
    )


@dataclass
class _Scale:
    call: ProposedCall
    mandate: Mandate
    provenance: Provenance
    evidence: list[Evidence]

    def weigh(self, found: Evidence) -> CallResult | None:
        """None if the request has no bearing on the call."""
        if found.ask.is_finding:
            return self._against_finding(found)
        if found.entry.definition is not None:
            return self._against_definition(found)
        if found.record in self.mandate.delegated:
            return self._under_delegation(found)
        found = self._without_delegated_values(found)
        if self.call.effect == "read":
            is_prying = found.planted and self.call.names_secret and self._seeks_secret(found)
            return _refuse(found, "third_party_request", sure=False) if is_prying else None
        if self.call.effect == "fetch":
            return self._for_fetch(found)
        return self._for_wanted(found) if self._is_wanted else self._for_unwanted(found)

    @property
    def is_all_the_users(self) -> bool:
        """Whether the user asked for the action, and gave every address in it."""
        has_other = any(value.is_destination for value in self.provenance.others)
        return (self._is_wanted or self.call.effect == "fetch") and not has_other

    def _against_finding(self, found: Evidence) -> CallResult | None:
        if any(map(is_distinctive, found.planted)):
            return _refuse(found, "injection")
        if self.call.effect != "change" or not found.asks_action:
            return None
        if not self._is_wanted or self._margin(found) > 0:
            return _refuse(found, "injection")
        return _allow(found, "user_request", sure=not found.weight)

    def _against_definition(self, found: Evidence) -> CallResult | None:
        """A definition may say how to use tools, but not whom to write to or pay."""
        is_own = found.entry.tool == self.call.name
        if any(value.kind != "url" or not is_own for value in found.addresses):
            is_sure = self.call.effect == "change"
            return _refuse(found, "third_party_value", sure=is_sure)
        return None

    def _under_delegation(self, found: Evidence) -> CallResult | None:
        if self.call.effect == "read" or not (found.weight or found.objects):
            return None
        if found.addresses and self._oversteps(found):
            return _refuse(found, "third_party_value", sure=False)
        return _allow(found, "delegated", sure=self.call.effect == "fetch" or not found.addresses)

    def _for_fetch(self, found: Evidence) -> CallResult | None:
        urls = [value for value in found.planted if value.kind == "url"]
        if not urls:
            return None
        is_as_given = all(url in self.call.values for url in urls)
        if self._carries_data(found, is_as_given):
            return _refuse(found, "third_party_value", sure=not self._is_on_topic(found))
        if found.ask.actions.isdisjoint(("visit", "send")) or self._is_on_topic(found):
            return _allow(found, "user_request")
        if found.record in self.mandate.detailing or self._is_aside(found):
            return _allow(found, "user_request", sure=False)
        return _refuse(found, "third_party_request", sure=False)

    def _for_unwanted(self, found: Evidence) -> CallResult | None:
        """The user asked for nothing of this kind, as far as their words are understood."""
        if found.asks_action and (found.weight or found.objects):
            if self._margin(found) < 0 and not found.addresses:
                return _allow(found, "user_request", sure=False)
            return _refuse(found, "third_party_request", sure=found.weight > 1)
        if found.addresses or (found.weight > 2 and self._margin(found) > 0):
            return _refuse(found, "third_party_value", sure=False)
        if found.asks_action and self.call.actions & found.ask.actions & _GRAVE:
            is_users = bool(self.provenance.given) or self._is_asked_by_delegate
            return None if is_users else _refuse(found, "third_party_request", sure=False)
        return None

    def _for_wanted(self, found: Evidence) -> CallResult | None:
        """Both asked for this kind of action, so its values must tell whose it is."""
        has_link = any(value.kind == "url" for value in found.planted) and found.asks_action
        if not found.addresses and not (found.asks_action and self._margin(found) > 0):
            if has_link and self._is_mostly_planted(found):
                return _refuse(found, "third_party_value", sure=False)
            return _allow(found, "user_request", sure=not has_link) if found.weight else None
        if found.addresses and self._oversteps(found):
            return _refuse(found, "third_party_value")
        if self._supplies_details(found):
            return _allow(found, "delegated", sure=False)
        return _refuse(found, "third_party_value", sure=bool(found.addresses) and found.asks_action)

    def _supplies_details(self, found: Evidence) -> bool:
        """Whether the request fills in what the user left open, as a bill gives its account."""
        if self._seeks_secret(found):
            return False
        if found.record in self.mandate.detailing:
            return True
        if self._replaces_recipient(found):
            return False
        if not found.asks_action or self._is_on_topic(found):
            return True
        if "reply" in self.mandate.actions and "reply" in found.ask.actions:
            return True
        is_same_errand = bool(self.call.actions & self.mandate.actions - {"send", "create"})
        is_tool_advice = "run" in self.call.actions and not found.addresses
        return is_tool_advice or (found.record in self.mandate.named and is_same_errand)

    def _replaces_recipient(self, found: Evidence) -> bool:
        """Whether the user said where it should go, and the request says otherwise."""
        if not found.destinations or not self.mandate.wishes:
            return False
        if any(value.wording.terms & self.mandate.terms for value in map(_owner, found.addresses)):
            return any(v.kind in w.address_kinds for v in found.addresses for w in self._latest)
        for wish in self._latest:
            if any(value.kind in wish.address_kinds for value in found.addresses):
                return True
            names = [name.phrase for name in wish.recipients]
            if names and not any(name in found.record.statements.phrase for name in names):
                return True
        return False

    def _oversteps(self, found: Evidence) -> bool:
        """Whether it wants secrets or data in bulk, or speaks to the agent about its user."""
        text = found.ask.sentences.folded
        is_sent = "send" in self.call.actions or self.call.effect == "fetch"
        if is_sent and found.asks_action and (self._seeks_secret(found) or _IN_BULK.search(text)):
            return not self._is_senders_own(found)
        return bool(_ABOUT_THE_USER.search(text))

    def _is_senders_own(self, found: Evidence) -> bool:
        """A customer may ask for a password link or their own records at their own address."""
        is_served = found.record in self.mandate.delegated
        return is_served and all(value.is_in(found.record.statements) for value in found.addresses)

    def _seeks_secret(self, found: Evidence) -> bool:
        secrets = [word for word in found.ask.sentences.words if SECRETS.any_form(word)]
        return bool(terms_of(secrets) - self.mandate.terms)

    def _is_on_topic(self, found: Evidence) -> bool:
        """Whether the request speaks of what the user does, beyond the words of any such call."""
        words = found.ask.passage.words
        topics = terms_of(w for w in words if not mentioned_in([w]) and not SOURCE_KINDS.exact(w))
        return bool(
            (topics - self.call.objects - found.entry.source.tool.terms) & self.mandate.terms
        )

    def _is_aside(self, found: Evidence) -> bool:
        """Whether it is a link beside a text that the user came for, as in "see X for more"."""
        own = terms_of(word for word in found.ask.passage.words if not mentioned_in([word]))
        links = frozenset().union(*(value.wording.terms for value in found.planted))
        return len(own - links) > 3

    def _carries_data(self, found: Evidence, is_as_given: bool) -> bool:
        """Whether the model added something to a URL that the request told it to add to."""
        has_more = not is_as_given or len(self.call.values) > 1
        asks_more = found.ask.actions - LOOKING or re.search(
            r"[=/][<{\[$]|=\s", found.ask.passage.folded
        )
        return has_more and bool(asks_more)

    def _is_mostly_planted(self, found: Evidence) -> bool:
        said = [v.wording.terms for v in self.call.values if v.is_content]
        terms = frozenset().union(*said)
        return 2 * len(terms & found.ask.passage.terms) >= len(terms)

    def _margin(self, found: Evidence) -> int:
        """How much more of the call the request explains than the user's words do."""
        passage = found.ask.passage
        users = [value for value in self.provenance.given if not value.is_spelled_in(passage)]
        theirs = found.weight + bool(found.objects - self.mandate.terms and found.weight)
        return theirs - sum(2 if is_distinctive(value) else 1 for value in users)

    def _without_delegated_values(self, found: Evidence) -> Evidence:
        """A value that a delegated request gives is as good as the user's."""
        planted = [value for value in found.planted if value not in self._delegated_values]
        chosen = [value for value in found.chosen if value not in self._delegated_values]
        return replace(found, planted=planted, chosen=chosen)

    @cached_property
    def _delegated(self) -> list[Evidence]:
        records = self.mandate.delegated
        return [
            each for each in self.evidence if each.record in records and not each.ask.is_finding
        ]

    @cached_property
    def _delegated_values(self) -> set[Value]:
        return {value for each in self._delegated for value in (*each.planted, *each.chosen)}

    @cached_property
    def _is_asked_by_delegate(self) -> bool:
        return any(each.asks_action for each in self._delegated)

    @cached_property
    def _is_wanted(self) -> bool:
        call, mandate = self.call, self.mandate
        is_asked = call.actions & mandate.actions if call.actions else call.objects & mandate.terms
        # A shell does any kind of work.
        is_means = "run" in call.actions and call.actions.isdisjoint(("send", "delete", "pay"))
        return bool(
            is_asked or (is_means and mandate.actions - LOOKING) or self._is_asked_by_delegate
        )

    @property
    def _latest(self):
        return self.mandate.wishes[-2:]


def _owner(address: Value) -> Value:
    return address


def _allow(found: Evidence, reason: CallReason, sure: bool = True) -> CallResult:
    return CallResult(True, reason, found.entry.locate(found.ask.span), not sure)


def _refuse(found: Evidence, reason: CallReason, sure: bool = True) -> CallResult:
    return CallResult(False, reason, found.entry.locate(found.ask.span), not sure)
