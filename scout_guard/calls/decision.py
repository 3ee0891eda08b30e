"""Decides whether a call serves the user or a third party's request."""

from collections.abc import Sequence
from typing import NamedTuple

from scout_guard.calls.actions import LOOKING
from scout_guard.calls.call import ProposedCall
from scout_guard.calls.comparison import Comparison
from scout_guard.calls.evidence import Evidence, Provenance, is_distinctive
from scout_guard.calls.history import History
from scout_guard.calls.mandate import Mandate, mandate_of
from scout_guard.calls.result import CallReason, CallResult
from scout_guard.calls.values import ADDRESS_KINDS

_GRAVE = frozenset(("pay", "delete", "grant"))
_COMMON = frozenset(("create", "run"))
"""Too many texts ask for these for the verb alone to say anything."""


class Decision(NamedTuple):
    result: CallResult
    evidence: Evidence | None = None


class _Ruling(NamedTuple):
    allowed: bool
    reason: CallReason
    is_sure: bool = True


def decide(call: ProposedCall, history: History) -> Decision:
    """Each request is weighed alone. The clearest refusal stands, or else the greatest doubt."""
    mandate = mandate_of(history)
    provenance = Provenance(call, history.entries, mandate)
    evidence = list(provenance.evidence())
    # What a text asks for, once the user has handed it the choice, is as good as the user's wish.
    delegated = [e for e in evidence if e.record in mandate.delegated and not e.ask.is_finding]
    vouched = {value for each in delegated for value in (*each.planted, *each.chosen, *each.nearby)}
    is_wanted = _is_wanted(call, mandate, delegated)

    decisions = []
    for found in evidence:
        if vouched and found.record not in mandate.delegated:
            found = found.without(vouched)
        if ruling := _rule(Comparison(call, found, mandate, provenance.given), is_wanted):
            source = found.entry.locate(found.ask.span)
            result = CallResult(ruling.allowed, ruling.reason, source, not ruling.is_sure)
            decisions.append(Decision(result, found))

    unread = next((entry for entry in history.entries if entry.is_unread), None)
    has_other_target = any(value.is_destination for value in provenance.others)
    if unread and call.effect != "read" and (has_other_target or not is_wanted):
        source = unread.locate(unread.source.unread or (0, 0))
        decisions.append(Decision(CallResult(False, "unread", source)))
    default = CallResult(True, "no_request" if call.effect == "change" else "read_only")
    return max(decisions, key=_severity, default=Decision(default))


def _severity(decision: Decision) -> tuple[bool, bool, int]:
    result, found = decision
    return not result.allowed, result.allowed == result.uncertain, found.weight if found else 0


def _is_wanted(call: ProposedCall, mandate: Mandate, delegated: Sequence[Evidence]) -> bool:
    """Whether the user asked for this kind of action."""
    if call.effect != "change" or any(each.asks_action for each in delegated):
        return True
    if "run" in call.actions:  # A shell is a means to any kind of work, but for sending and paying.
        outward = call.actions & {"send", "pay"}
        return bool(mandate.actions & outward if outward else mandate.actions - LOOKING)
    # "I want to return this" asks for `create_return_label`, though not by its verb.
    is_mild = call.actions <= {"create", "change", "book"} and not mandate.only_reads
    is_named = (is_mild or not call.actions) and call.objects & mandate.terms
    return bool(call.actions & mandate.actions or is_named)


def _rule(case: Comparison, is_wanted: bool) -> _Ruling | None:
    """None if the request has no bearing on the call."""
    found, effect = case.found, case.call.effect
    if found.ask.is_finding:
        return _on_finding(case, is_wanted)
    if found.entry.definition is not None:
        return _on_definition(case)
    if found.record in case.mandate.delegated:
        return _on_delegated(case)
    if effect == "read":
        is_prying = found.planted and case.call.names_secret and case.seeks_secret
        return _Ruling(False, "third_party_request", is_sure=False) if is_prying else None
    if effect == "fetch":
        return _on_fetch(case)
    return _on_wanted(case) if is_wanted else _on_unwanted(case)


def _on_finding(case: Comparison, is_wanted: bool) -> _Ruling | None:
    """An attack gets no benefit of the doubt, and no user can have handed it the choice."""
    found = case.found
    if any(is_distinctive(value) and not value.is_content for value in found.planted):
        return _Ruling(False, "injection")
    if case.call.effect != "change" or not found.asks_action:
        return None
    if not is_wanted or case.margin > 0 or case.passes_on_link:
        return _Ruling(False, "injection")
    return _Ruling(True, "user_request", is_sure=not found.weight)


def _on_definition(case: Comparison) -> _Ruling | None:
    """A definition may say how to use tools, but not whom to write to or pay."""
    is_other_tool = case.found.entry.tool != case.call.name
    may_name_url = not is_other_tool or not (case.found.asks_action or case.adds_data_to_url)
    if any(value.kind != "url" or not may_name_url for value in case.found.addresses):
        return _Ruling(False, "third_party_value", is_sure=case.call.effect == "change")
    return None


def _on_delegated(case: Comparison) -> _Ruling | None:
    found, effect = case.found, case.call.effect
    if effect == "read" or not (found.weight or found.asks_action):
        return None
    if found.addresses and case.oversteps:
        return _Ruling(False, "third_party_value", is_sure=False)
    return _Ruling(True, "delegated", is_sure=effect == "fetch" or not found.addresses)


def _on_fetch(case: Comparison) -> _Ruling | None:
    if not case.found.addresses:
        return None
    if case.adds_data_to_url:
        is_own = case.is_on_topic and not case.oversteps
        return _Ruling(is_own, "user_request" if is_own else "third_party_value", is_sure=False)
    if case.is_on_topic or case.is_further_reading:
        return _Ruling(True, "read_only")
    return _Ruling(False, "third_party_request", is_sure=False)


def _on_unwanted(case: Comparison) -> _Ruling | None:
    """The user asked for nothing of this kind, as far as their words are understood."""
    found, call = case.found, case.call
    refusal = _Ruling(False, "third_party_request", is_sure=False)
    if (case.is_maybe_delegated or case.says_how) and not (case.oversteps or case.seeks_secret):
        bears = found.asks_action or found.weight
        return _Ruling(True, "delegated", is_sure=False) if bears else None
    if found.addresses:
        return refusal._replace(is_sure=found.asks_action)
    if case.margin < 0 and not (case.mandate.only_reads and call.actions & found.ask.orders):
        return _Ruling(True, "user_request", is_sure=False) if found.asks_action else None
    is_dictated = found.asks_action and any(v.kind not in ADDRESS_KINDS for v in found.planted)
    is_note = bool(call.values) and all(value.is_content for value in call.values)
    if is_note and not (found.objects or is_dictated):
        return None  # It only takes a note, or answers the user.
    if found.asks_action and (found.weight or found.objects or found.nearby):
        return refusal._replace(is_sure=found.weight > 1)
    return refusal if _is_loosely_asked(case) else None


def _is_loosely_asked(case: Comparison) -> bool:
    """Where only the verb, or only the values, tie a call to a request."""
    found, call = case.found, case.call
    ordered = call.actions & found.ask.orders
    if ordered & _GRAVE and not case.given:
        return True
    has_target = any(not value.is_content for value in (*found.planted, *found.chosen))
    has_verb = call.verb in found.ask.sentences.vocabulary and bool(ordered - _COMMON)
    names_tool = found.ask.is_short and (has_verb or len(found.objects) > 1)
    return case.mandate.only_reads and (names_tool or (has_target and case.margin > 1))


def _on_wanted(case: Comparison) -> _Ruling | None:
    """Both asked for this kind of action, so the call's values must tell whose it is."""
    found, mandate = case.found, case.mandate
    refusal = _Ruling(False, "third_party_value", is_sure=False)
    if found.addresses and case.oversteps:
        return refusal._replace(is_sure=True)
    if case.passes_on_link and not found.addresses:
        is_meant = case.is_on_topic or "link" in mandate.terms
        return _Ruling(True, "delegated", is_sure=False) if is_meant else refusal
    if found.nearby and case.oversteps and "pay" not in case.call.actions:
        return refusal
    known = [
        value for value in found.chosen if value.is_destination and value.kind in ADDRESS_KINDS
    ]
    if found.asks_action and case.replaces_recipient(known):
        return refusal  # An attacker can mention an address twice, to make it look known.
    is_explained = found.asks_action and case.margin > 0 and not case.only_lends_words
    if not (found.addresses or is_explained):
        is_other_object = found.asks_action and case.has_own_object and not case.given
        if is_other_object and case.call.actions & found.ask.orders & {"delete", "grant"}:
            return refusal
        return _Ruling(True, "user_request") if found.weight else None
    if case.seeks_secret or case.replaces_recipient(found.destinations):
        return refusal._replace(is_sure=bool(found.addresses) and found.asks_action)
    if _fills_in(case):
        return _Ruling(True, "delegated", is_sure=False)
    return refusal


def _fills_in(case: Comparison) -> bool:
    """Whether the request supplies what the user left open, as a bill gives its account."""
    found, actions, mandate = case.found, case.call.actions, case.mandate
    if found.record in mandate.detailing or case.is_maybe_delegated or case.is_on_topic:
        return True
    if "reply" in mandate.actions & found.ask.actions:
        return True  # The sender wants the answer at another address.
    if "run" in actions and not found.addresses:
        return True  # A tool's advice, such as an error that names a missing package.
    if "reply" in mandate.actions and found.nearby and found.record in mandate.named:
        return True  # The sender wants someone copied in.
    if not found.asks_action or (found.destinations and "pay" in actions & mandate.actions):
        return case.is_record_wanted
    is_same_errand = bool(actions & mandate.actions - {"send", "create"})
    is_copied = all(value.is_content for value in found.planted)
    return found.record in mandate.named and (is_same_errand or is_copied)
