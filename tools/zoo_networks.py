# ruff: noqa: E501
"""Networks of github.com/mindspore-ai/models (commit eab643f), and small inputs for them.

A row is a folder, a module in it, an expression in that module's names, and the inputs. `settings`
makes the configuration objects that the projects read from files. An input is the shape of a normal
draw, or (shape, n) for int32 below n.
"""

_BERT = "seq_length=16, vocab_size=99, hidden_size=64, num_hidden_layers=2, num_attention_heads=4"
_WIDE_DEEP = (
    "batch_size=4, field_size=6, emb_dim=8, vocab_size=50, vocab_cache_size=0, keep_prob=1.0, "
    "deep_layer_dim=[32, 16, 16, 8], deep_layer_act='relu', init_args=[-0.01, 0.01], sparse=False, "
    "weight_bias_init=['normal', 'normal'], emb_init='normal', dropout_flag=False, use_sp=False, "
    "host_device_mix=0, parameter_server=0, field_slice=False, full_batch=False, manual_shape=None"
)
_VIT = (
    "ViT(VitConfig(edict(vit_cfg, d_model=64, depth=2, heads=4, mlp_dim=96,"
    " dim_head=16, patch_size=8, normalized_shape=64, image_size=32, num_classes=10)))"
)
_TRANSFORMER = (
    "settings(batch_size=2, seq_length=16, vocab_size=99, hidden_size=32, num_hidden_layers=2, "
    "num_attention_heads=4, intermediate_size=64, hidden_act='relu', hidden_dropout_prob=0.0, "
    "attention_probs_dropout_prob=0.0, max_position_embeddings=32, initializer_range=0.02, "
    "beam_width=1, length_penalty_weight=1.0, max_decode_length=8, "
    "label_smoothing=0.1, dtype=ms.float32, compute_type=ms.float32)"
)


def _image(side, channels=3):
    return [(1, channels, side, side)]


# fmt: off
NETWORKS = {
    "LeNet": ("research/cv/lenet", "src.lenet", "LeNet5()", _image(32, 1)),
    "AlexNet": ("research/cv/Alexnet", "src.alexnet", "AlexNet(phase='test', dataset_name='cifar10')", [(1, 227, 227, 3)]),
    "VGG-16": ("official/cv/VGG/vgg16", "src.vgg", "vgg16(10, settings(batch_norm=True, batch_size=1, has_bias=False, has_dropout=False, image_size=(32, 32), initialize_mode='XavierUniform', pad_mode='same', padding=0), 'test')", _image(32)),
    "ResNet-18": ("official/cv/ResNet", "src.resnet", "resnet18(10)", _image(64)),
    "ResNet-50": ("official/cv/ResNet", "src.resnet", "resnet50(10)", _image(64)),
    "GoogleNet": ("research/cv/googlenet", "src.googlenet", "GoogleNet(10)", _image(64)),
    "MobileNetV1": ("official/cv/MobileNet/mobilenetv1", "src.mobilenet_v1", "mobilenet_v1(10)", _image(64)),
    "MobileNetV2": ("official/cv/MobileNet/mobilenetv2", "src.mobilenetV2", "mobilenet_v2(MobileNetV2Backbone(), MobileNetV2Head(num_classes=10))", _image(64)),
    "MobileNetV3": ("official/cv/MobileNet/mobilenetv3", "src.mobilenetV3", "mobilenet_v3_small(num_classes=10)", _image(64)),
    "SqueezeNet": ("research/cv/squeezenet", "src.squeezenet", "SqueezeNet_Residual()", _image(67)),
    "ShuffleNetV1": ("official/cv/ShuffleNet/shufflenetv1", "src.shufflenetv1", "ShuffleNetV1(10, '0.5x')", _image(224)),
    "ShuffleNetV2": ("official/cv/ShuffleNet/shufflenetv2", "src.shufflenetv2", "ShuffleNetV2(n_class=10, model_size='0.5x')", _image(224)),
    "DenseNet-121": ("research/cv/densenet", "src.network.densenet", "DenseNet121(10)", _image(32)),
    "GhostNet": ("research/cv/ghostnet", "src.ghostnet", "ghostnet_1x(num_classes=10)", _image(64)),
    "ConvNeXt": ("research/cv/convnext", "src.models.convnext", "nn.SequentialCell(ConvNeXt(3, 10, [1] * 4, [8, 16, 24, 32]))", _image(32)),
    "U-Net": ("official/cv/Unet", "src.unet_nested.unet_model", "UNet(1, feature_scale=8)", _image(32, 1)),
    "U-Net++": ("official/cv/Unet", "src.unet_nested.unet_model", "NestedUNet(1, feature_scale=8, use_deconv=False)", _image(32, 1)),
    "DeepLabV3": ("official/cv/DeepLabv3", "src.nets.deeplab_v3.deeplab_v3", "DeepLabV3('eval', 5, freeze_bn=True)", _image(33)),
    "Fast-SCNN": ("research/cv/fastscnn", "src.fast_scnn", "FastSCNN(5)", _image(768)),
    "EDSR": ("official/cv/EDSR", "src.edsr", "EDSR(2, 8, 3, 2)", _image(12)),
    "PointNet": ("official/cv/PointNet", "src.network", "PointNetDenseCls(4)", [(2, 3, 50)]),
    "ViT": ("official/cv/VIT", "src.vit", _VIT, _image(32)),
    "Xception": ("official/cv/Inception/xception", "src.Xception", "Xception(10)", _image(299)),
    "ERFNet": ("research/cv/erfnet", "src.model", "ERFNet(1, 4, 'XavierUniform', False, False)", _image(32)),
    "ResNet3D": ("research/cv/resnet3d", "src.ResNet3D", "ResNet3D(Bottleneck, [1] * 4, [4, 8, 8, 8], n_classes=5)", [(1, 3, 16, 32, 32)]),
    "FastText": ("research/nlp/fasttext", "src.fasttext_model", "FastText(50, 8, 4)", [((2, 9), 50), (2, 1)]),
    "DCGAN": ("research/cv/dcgan", "src.generator", "Generator()", [(2, 100, 1, 1)]),
    "WGAN": ("official/cv/WGAN", "src.dcgan_model", "DcganD(32, 10, 3, 8)", _image(32)),
    "CycleGAN": ("official/cv/CycleGAN", "src.models.resnet", "ResNetGenerator(3, 8, 2, pad_mode='REFLECT')", _image(32)),
    "Pix2Pix": ("research/cv/Pix2Pix", "src.models.generator_model", "UnetGenerator(3, 3, 8, 5, norm_mode='batch')", _image(32)),
    "TCN": ("research/cv/TCN", "src.model", "TCN(1, 10, [8, 8], 3, 0.05)", [(2, 1, 20)]),
    "TextCNN": ("research/nlp/textcnn", "src.textcnn", "TextCNN(50, 12, 2, 16)", [((2, 12), 50)]),
    "LSTM": ("official/nlp/LSTM/src", "lstm", "SentimentNet(50, 8, 16, 2, True, 2, ms.ops.ones((50, 8), ms.float32), 2)", [((2, 500), 50)]),
    "BERT": ("official/nlp/Bert", "src.bert_model", f"BertModel(BertConfig({_BERT}, intermediate_size=96), False)", [((2, 16), 99), ((2, 16), 2), ((2, 16), 2)]),
    "Transformer": ("official/nlp/Transformer", "src.transformer_model", f"TransformerModel({_TRANSFORMER}, True)", [((2, 16), 99), ((2, 16), 2)] * 2),
    "GCN": ("official/gnn/GCN", "src.gcn", "GCN(settings(hidden1=8, dropout=0.5), 6, 3)", [(10, 10), (10, 6)]),
    "GAT": ("research/gnn/gat", "src.gat", "GAT(6, 3, 10, [4], [2, 1])", [(1, 10, 6), (1, 10, 10)]),
    "Wide&Deep": ("official/recommend/Wide_and_Deep", "src.wide_and_deep", f"WideDeepModel(settings({_WIDE_DEEP}))", [((4, 6), 50), (4, 6)]),
    "NCF": ("research/recommend/ncf", "src.ncf", "NCFModel(20, 30, 4, [16, 8, 4], 0.0, [0.0] * 3, 4)", [((4, 1), 20), ((4, 1), 30)]),
}
# fmt: on
