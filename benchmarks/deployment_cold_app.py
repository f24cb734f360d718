"""The usual kind of ClientApp, for comparison: in every round it loads the model and the prices itself."""

from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from fedchronos.protocol import DELIVER, REHEARSE
from fedchronos_client.deployed import relay
from fedchronos_client.messages import read_request, reply_to

app = ClientApp()
for action in (REHEARSE, DELIVER):
    app.query(action)(relay)


@app.train()
def train(message: Message, context: Context) -> Message:
    from fedchronos.models.backbone import load_backbone
    from fedchronos.prior import Prior
    from fedchronos.privacy.masks import MaskKey
    from fedchronos.storage import read_record
    from fedchronos_client.home import SiteHome
    from fedchronos_client.ledger import Ledger
    from fedchronos_client.policy import Policy
    from fedchronos_client.site import Model, Site
    from fedchronos_client.stores.series import SeriesStore

    home = SiteHome(Path("/cold"))
    prior, policy, key = Prior.read(home.prior), read_record(Policy, home.policy), MaskKey.read(home.mask_key)
    model = Model(prior, load_backbone(prior.base_model(str(home.model)), training=True))
    site = Site("cold", SeriesStore(home).holdings().required(), model, policy, Ledger(home.folder), key)
    return reply_to(message, site.train(*read_request(message)))
