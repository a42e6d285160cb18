"""The benchmark's decoders are one network, whichever exporter's spelling they have."""

import numpy as np
import pytest
from decoder_models import peer, write


@pytest.mark.parametrize(
    ("spelling", "options"), [("optimum", {}), ("openvino", {}), ("openvino", {"int4": True})]
)
def test_the_spellings_agree_on_their_own_runtimes(tmp_path, spelling, options):
    whole = peer(write("genai", tmp_path, **options)).step([9, 200, 31, 4])
    decoder = peer(write(spelling, tmp_path, **options))
    in_steps = np.concatenate([decoder.step([9, 200, 31]), decoder.step([4])], 1)
    assert whole.std() > 0.5
    np.testing.assert_allclose(in_steps, whole, atol=1e-4)
