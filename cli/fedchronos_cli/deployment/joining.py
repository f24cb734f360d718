"""A site's own part in joining: it makes its keys, and approves whose masks it will share."""

from pathlib import Path

from fedchronos.errors import FedChronosError
from fedchronos.privacy.masks import MaskKey
from fedchronos.storage import read_record, write_record
from fedchronos_cli.deployment import certificates
from fedchronos_cli.deployment.kits import OWNER_ONLY
from fedchronos_cli.deployment.roster import Card, Roster
from fedchronos_client.home import SiteHome, SiteSettings
from fedchronos_client.ledger import FILES as LEDGER_FILES
from fedchronos_client.ledger import Ledger
from fedchronos_client.policy import Policy


def own_card(home: SiteHome) -> Card:
    node_key = certificates.read_key(home.node_key, for_node=True).public_key()
    name = read_record(SiteSettings, home.settings).name
    return Card.checked(
        name=name, mask_key=MaskKey.read(home.mask_key).public, node_key=certificates.public_text(node_key)
    )


def has_joined(home: SiteHome) -> bool:
    """Tell whether a site has ever had keys, and so may have spent some of its budget."""
    traces = (home.mask_key, home.card, *(home.folder / name for name in LEDGER_FILES))
    return any(path.exists() for path in traces) or bool(read_record(Policy, home.policy).roster)


def make_keys(home: SiteHome, *, replace: bool = False) -> Card:
    """Make the site's keys, unless it has them. New keys never mean a new ledger."""
    home.folder.chmod(OWNER_ONLY)  # whatever became of its permissions on the way here
    home.prices.mkdir(exist_ok=True)
    if not has_joined(home):
        Ledger.create(home.folder)
    if replace or not home.node_key.exists():
        certificates.make_key(home.node_key, for_node=True)
    if replace or not home.mask_key.exists():
        MaskKey().write(home.mask_key)
    write_record(card := own_card(home), home.card)
    return card


def read_roster(home: SiteHome, path: Path) -> Roster:
    roster, card = read_record(Roster, path), own_card(home)
    if roster.find(card.name) != card:
        raise FedChronosError(f"this roster lacks the present keys of {card.name}: send the operator {home.card}")
    return roster


def approve(home: SiteHome, roster: Roster, fingerprint: str) -> None:
    if fingerprint.lower().replace("-", "").replace(" ", "") != roster.fingerprint.replace("-", ""):
        raise FedChronosError(
            "that is not this roster's fingerprint, so nothing was approved. If you typed it right, "
            "you were sent another roster than the other markets: tell them and the operator"
        )
    policy = read_record(Policy, home.policy)
    write_record(policy.but(roster=tuple(card.mask_key for card in roster.sites)), home.policy)
