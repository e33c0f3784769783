# Fashion-MNIST, from the Hugging Face hub.
source: fashion_mnist
path: null
test_path: null
name: null
