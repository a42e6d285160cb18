"""Small PyTorch networks with random weights, each with inputs and the axes that may vary."""

import torch
import torchvision
import transformers
from torch import nn

ARCHITECTURES = {}
TEXT = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
ENCODER = TEXT | {"intermediate_size": 48}
DECODER = ENCODER | {"num_key_value_heads": 2, "use_cache": False, "pad_token_id": 0}
PATCHES = ENCODER | {"image_size": 32, "patch_size": 8}


class Tensors(nn.Module):
    """Passes its inputs by name, and gives the tensors among the results."""

    def __init__(self, inner, names=None):
        super().__init__()
        self.inner, self.names = inner, names

    def forward(self, a, b=None):
        values = [a] if b is None else [a, b]
        named = dict(zip(self.names, values, strict=True)) if self.names else {}
        result = self.inner(**named) if named else self.inner(*values)
        leaves = torch.utils._pytree.tree_leaves(
            dict(result) if hasattr(result, "keys") else result
        )
        return tuple(leaf for leaf in leaves if torch.is_tensor(leaf))


def add(name, make, inputs, varying=()):
    ARCHITECTURES[name] = lambda: (Tensors(make()), inputs(), varying)


def vision(name, size=64, **options):
    def make():
        model = torchvision.models.get_model(name, num_classes=7, **options)
        # The first statistics would let the signal die out.
        for layer in model.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.momentum = None
        model.train()(torch.randn(4, *shape))
        return model

    shape = (3, 4, size, size) if name == "r3d_18" else (3, size, size)
    add(name, make, lambda: [torch.randn(2, *shape)], [0])


def hugging_face(name, inputs, varying, **options):
    def make():
        config = transformers.AutoConfig.for_model(name, **options)
        values = inputs()
        model = Tensors(transformers.AutoModel.from_config(config), list(values))
        return model, list(values.values()), varying

    ARCHITECTURES[name] = make


def tokens():
    mask = torch.arange(11) < torch.tensor([[11], [7]])
    return {"input_ids": torch.randint(3, 99, (2, 11)), "attention_mask": mask.long()}


def token_pairs():
    return {name: torch.randint(3, 99, (2, 9)) for name in ["input_ids", "decoder_input_ids"]}


def pixels(size=32):
    return lambda: {"pixel_values": torch.randn(2, 3, size, size)}


for name in ["squeezenet1_1", "shufflenet_v2_x0_5", "mobilenet_v3_small", "regnet_y_400mf"]:
    vision(name)
vision("r3d_18", 16)
vision("lraspp_mobilenet_v3_large", weights_backbone=None)

for name in ["roberta", "mpnet", "modernbert", "roformer", "convbert"]:
    hugging_face(name, tokens, [0, 1], **ENCODER, embedding_size=32, pad_token_id=0)
hugging_face("deberta-v2", tokens, [0, 1], **ENCODER, relative_attention=True, pos_att_type=["c2p"])
for name in ["llama", "gpt2", "gpt_neox", "bloom", "phi"]:
    hugging_face(name, tokens, [0, 1], **DECODER)
hugging_face("gemma2", tokens, [0, 1], **DECODER, head_dim=8, sliding_window=4)
hugging_face("gptj", tokens, [0, 1], **DECODER, rotary_dim=4)
hugging_face("mamba", tokens, [0], **TEXT, state_size=4, use_cache=False)
hugging_face(
    "t5", token_pairs, [0, 1], **TEXT, d_kv=8, d_ff=48, num_decoder_layers=1, use_cache=False
)
for name in ["dinov2", "clip_vision_model", "beit"]:
    hugging_face(name, pixels(), [0], **PATCHES)
hugging_face("swin", pixels(40), [0], embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4)
hugging_face("convnextv2", pixels(), [0], hidden_sizes=[8, 12, 16, 24], depths=[1] * 4)
hugging_face("segformer", pixels(64), [0], hidden_sizes=[8, 8, 10, 16], depths=[1] * 4)
hugging_face(
    "wavlm",
    lambda: {"input_values": torch.randn(2, 400)},
    [0, 1],
    **ENCODER,
    conv_dim=[8, 8],
    conv_stride=[5, 2],
    conv_kernel=[10, 3],
    num_conv_pos_embeddings=16,
    num_conv_pos_embedding_groups=2,
)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3), nn.InstanceNorm2d(8))
        down = nn.Conv2d(8, 12, 3, 2, 1), nn.GroupNorm(3, 12), nn.SiLU()
        self.middle = nn.Sequential(*down, nn.ConvTranspose2d(12, 8, 4, 2, 1), nn.PReLU(8))
        up = nn.Upsample(scale_factor=1.5, mode="bicubic", align_corners=True)
        self.last = nn.Sequential(
            nn.Conv2d(16, 12, 3, padding=2, dilation=2), nn.PixelShuffle(2), up
        )

    def forward(self, x):
        x = self.first(x)
        return self.last(torch.cat([x, self.middle(x)], 1))


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(33, 24, 2, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(48, 20, batch_first=True)
        self.up = nn.ConvTranspose1d(20, 4, 8, 4, 2)

    def forward(self, x):
        spectra = torch.stft(x, 64, 16, window=torch.hann_window(64), return_complex=False)
        power = spectra.pow(2).sum(-1).log1p().transpose(1, 2)
        return self.up(self.gru(self.lstm(power)[0])[0].transpose(1, 2)).log_softmax(1)


class Indexing(nn.Module):
    def forward(self, x):
        best = x.topk(3, 1).indices
        marked = x.scatter(1, best, 0.0).roll(2, 1).flip(0).cumsum(1)
        marked[:, 1::2] = x[:, ::2].sort(1).values
        chosen = x[x.sum(1) > -1]
        counts = (x[:, 0].abs() * 3).long() + 1
        return marked, chosen, x.repeat_interleave(counts, 0), x.unfold(1, 3, 2), *x.chunk(3, 1)


def detector():
    backbone = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.ReLU())
    backbone.out_channels = 8
    detection = torchvision.models.detection
    anchors = detection.rpn.AnchorGenerator(((16, 32),), ((0.5, 1.0),))
    limits = {"rpn_post_nms_top_n_test": 20, "box_detections_per_img": 5}
    return detection.MaskRCNN(backbone, 3, 64, 64, rpn_anchor_generator=anchors, **limits)


add("unet", UNet, lambda: [torch.randn(2, 3, 14, 10)], [0])
add("speech", Speech, lambda: [torch.randn(1, 400)])
add("indexing", Indexing, lambda: [torch.randn(5, 8)], [0])
add("mask_rcnn", detector, lambda: [torch.rand(1, 3, 64, 64)])


def export(name, dynamo, path):
    """Writes the model, and returns its inputs."""
    torch.manual_seed(0)
    model, values, varying = ARCHITECTURES[name]()
    names = ["a", "b"][: len(values)]
    if dynamo:
        axes = {"dynamic_shapes": [dict.fromkeys(varying, torch.export.Dim.AUTO) for _ in names]}
    else:
        axes = {"dynamic_axes": {name: {axis: f"n{axis}" for axis in varying} for name in names}}
        axes["opset_version"] = 17
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(values),
            path,
            input_names=names,
            dynamo=dynamo,
            verbose=False,
            **axes,
        )
    return {name: value.numpy() for name, value in zip(names, values, strict=True)}
