"""Images that a test installs."""

import json


def derive_image(berm, name, **settings):
    """Installs `base` under another name, with other settings. Returns a policy that allows it."""
    folder = berm.state / "images"
    base = json.loads((folder / "base.json").read_text())
    (folder / f"{name}.json").write_text(json.dumps(base | settings))
    return berm.policy(images=[name])
