"""Architectures of keras.applications at their usual sizes, without pretrained weights."""

from functools import partial

from keras import applications

mobilenet_v2 = partial(applications.MobileNetV2, weights=None)
mobilenet_v3_small = partial(applications.MobileNetV3Small, (224, 224, 3), weights=None)
efficientnet_b0 = partial(applications.EfficientNetB0, weights=None)
efficientnet_v2_b0 = partial(applications.EfficientNetV2B0, weights=None)
resnet50 = partial(applications.ResNet50, weights=None)
densenet121 = partial(applications.DenseNet121, weights=None)
inception_v3 = partial(applications.InceptionV3, weights=None)
xception = partial(applications.Xception, weights=None)
nasnet_mobile = partial(applications.NASNetMobile, weights=None)
convnext_tiny = partial(applications.ConvNeXtTiny, weights=None)
