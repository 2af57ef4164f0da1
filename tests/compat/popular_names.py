"""The names that 20 or more files use, among 4,889 public ones that import MindSpore."""

POPULAR = {
    "communication": """
get_group_size get_rank init
""",
    "dataset": """
CenterCrop Cifar10Dataset Compose Decode DistributedSampler GeneratorDataset HWC2CHW
ImageFolderDataset Inter MindDataset MnistDataset Normalize RandomColorAdjust RandomCrop
RandomCropDecodeResize RandomHorizontalFlip RandomResizedCrop Rescale Resize TFRecordDataset ToPIL
ToTensor TypeCast config.set_prefetch_size config.set_seed
""",
    "init": """
Constant HeNormal HeUniform Initializer Normal One TruncatedNormal Uniform XavierUniform Zero
initializer
""",
    "ms": """
Callback CheckpointConfig DynamicLossScaleManager FileWriter FixedLossScaleManager GRAPH_MODE
LossMonitor Model ModelCheckpoint PYNATIVE_MODE ParallelMode Parameter ParameterTuple Profiler
RunContext Tensor TimeMonitor _get_device_num _get_gradients_mean _get_parallel_mode
auto_parallel_context bool_ export float16 float32 get_auto_parallel_context get_context info int32
int64 load_checkpoint load_param_into_net reset_auto_parallel_context save_checkpoint
set_algo_parameters set_auto_parallel_context set_context set_seed uint8 warning
""",
    "nn": """
Accuracy Adam AdamWeightDecay AdaptiveAvgPool2d AvgPool2d BCELoss BatchNorm1d BatchNorm2d
BatchNorm3d Cell CellList ClipByNorm Conv1d Conv2d Conv2dTranspose Conv3d Dense
DistributedGradReducer Dropout DynamicLossScaleUpdateCell Embedding Flatten GELU GroupNorm Identity
InstanceNorm2d L1Loss Lamb LayerNorm LeakyReLU LearningRateSchedule LogSoftmax Loss LossBase MSELoss
MatMul MaxPool2d Metric Momentum Optimizer Pad PolynomialDecayLR RMSProp ReLU ReLU6 ResizeBilinear
SGD SequentialCell Sigmoid SmoothL1Loss Softmax SoftmaxCrossEntropyWithLogits Tanh
Top1CategoricalAccuracy Top5CategoricalAccuracy TrainOneStepCell TrainOneStepWithLossScaleCell
WarmUpLR WithLossCell piecewise_constant_lr
""",
    "numpy": """
arange concatenate ones zeros
""",
    "ops": """
Abs Add AllReduce ArgMaxWithValue Argmax Assign BatchMatMul BiasAdd BoundingBoxDecode
BoundingBoxEncode BroadcastTo Cast Concat Conv2D DType Div Equal Exp ExpandDims Eye Fill Flatten
FloatStatus Floor Gather GatherD GatherNd GradOperation Greater GreaterEqual HyperMap IOU Identity
L2Normalize Less LessEqual Log LogSoftmax LogicalAnd LogicalNot MatMul MaxPool Maximum Minimum Mul
MultitypeFuncGraph NMSWithMask NPUAllocFloatStatus NPUClearFloatStatus NPUGetFloatStatus Neg
NotEqual OneHot Ones OnesLike Pad Pow Print RandomChoiceWithMask ReLU RealDiv Reciprocal ReduceMax
ReduceMean ReduceSum Reshape ResizeBilinear ResizeNearestNeighbor ReverseV2 ScatterNd Select Shape
Sigmoid SigmoidCrossEntropyWithLogits Slice SmoothL1Loss Softmax SoftmaxCrossEntropyWithLogits Sort
Split Sqrt Square Squeeze Stack StridedSlice Sub Tanh Tile TopK Transpose UniformReal Zeros
ZerosLike assign cast cat clip_by_global_norm clip_by_value concat constexpr depend dtype
expand_dims identity interpolate linspace make_range matmul mean norm one_hot ones ones_like partial
randn range reshape scalar_to_tensor shape softmax sqrt stack stop_gradient transpose tuple_to_array
value_and_grad zeros
""",
}
