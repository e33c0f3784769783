"""Moves LeakyReLU and its backward pass into the convolutions of a traced graph, which a compiler cannot see into."""

import torch
from torch.fx import GraphModule

from . import operators

aten = torch.ops.aten


def fuse_rectifiers(module: GraphModule) -> GraphModule:
    """Change the graph in place, and return it."""
    for node in list(module.graph.nodes):
        if node.target is aten.leaky_relu_.default and len(node.args) == 2:  # a default slope is not in the graph
            producer, operator, further_arguments = node.args[0], operators.convolve, node.args[1:]
        elif node.target is aten.leaky_relu_backward.default:
            producer, operator, further_arguments = node.args[0], operators.convolve_transposed, node.args[1:3]
        else:
            continue
        if producer.target is operator and len(producer.args) == 2 and len(producer.users) == 1:
            node.target, node.args = operator, (*producer.args, *further_arguments)
            module.graph.erase_node(producer)
    module.recompile()
    return module
