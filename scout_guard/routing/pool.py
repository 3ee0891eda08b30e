"""The detectors of a guard, with the part that each plays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from scout_guard.detectors.base import ATTACK_CHANNELS, ATTACKS, Attack, Detector
from scout_guard.errors import ConfigurationError
from scout_guard.inputs import CHANNELS, Channel
from scout_guard.routing.arrays import Mask


@dataclass(frozen=True)
class Member:
    """A detector, with what it declares and what is known of it."""

    detector: Detector
    channels: frozenset[Channel]
    reads_goal: bool
    speciality: Attack | None
    may_hang: bool = True
    """False for the shipped detectors, which need no deadline."""
    is_screen: bool = False
    """Its low score is validated as a sign that costly detectors would agree."""
    is_costly: bool = False
    is_abstainer: bool = False
    """It is silent on most anchors, as rules are, so its silence clears nothing."""
    guided: Detector | None = None
    """A variant that reads only the stretch that the screen suspects."""

    @classmethod
    def declared_by(cls, detector: Detector) -> Self:
        channels = frozenset(getattr(detector, "channels", CHANNELS))
        speciality = getattr(detector, "speciality", None)
        if not channels or not channels.issubset(CHANNELS) or speciality not in (None, *ATTACKS):
            raise ConfigurationError(
                f"detector '{detector.name}' needs channels among {', '.join(CHANNELS)}, "
                f"and no speciality or one of {', '.join(ATTACKS)}"
            )
        return cls(detector, channels, getattr(detector, "reads_goal", True), speciality)


class Lineup(NamedTuple):
    """Who votes on what, on one channel."""

    readers: Mask
    """The detectors that read the channel."""
    classes: tuple[Attack | None, ...]
    """What is voted on. None stands for all the classes that have no specialist here."""
    voters: Mask
    """By detector and class: the class's specialists, and the generalists."""


class Pool:
    """The members, in the order of the columns of every array."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = tuple(members)
        self.names = tuple(member.detector.name for member in members)
        self.screen = next((column for column, each in enumerate(members) if each.is_screen), None)
        self.costly: Mask = np.array([member.is_costly for member in members])
        self.abstainers: Mask = np.array([member.is_abstainer for member in members])
        self.lineups = {channel: self._lineup(channel) for channel in CHANNELS}
        self.stand_ins: Mask = ~self.abstainers & np.array(
            [[other.speciality in (None, each.speciality) for other in members] for each in members]
        )
        """For each detector, those that vote on everything that it votes on."""

    def _lineup(self, channel: Channel) -> Lineup:
        readers = np.array([channel in member.channels for member in self.members])
        specialities = {each.speciality for each in self.members if channel in each.channels}
        classes: list[Attack | None] = [attack for attack in ATTACKS if attack in specialities]
        if not specialities.issuperset(a for a in ATTACKS if channel in ATTACK_CHANNELS[a]):
            classes.append(None)
        voters = [[each.speciality in (None, kind) for kind in classes] for each in self.members]
        return Lineup(readers, tuple(classes), np.array(voters) & readers[:, None])
