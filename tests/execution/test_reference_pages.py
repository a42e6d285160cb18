def test_the_manual_names_every_key_and_metric(ov, device, root, example_models):
    pages = "".join((root / "docs" / name).read_text() for name in ("api.md", "memory.md"))
    core = ov.Core()
    network = core.compile_model(example_models / "digits_mlp.onnx", device)
    names = [
        *core.get_property(device, "SUPPORTED_CONFIG_KEYS"),
        *core.get_property(device, "SUPPORTED_METRICS"),
        *network.get_property("SUPPORTED_METRICS"),
    ]
    assert len(names) > 30
    assert [name for name in names if f"`{name}`" not in pages] == []
