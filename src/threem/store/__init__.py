"""The saved model: a folder of versioned JSON and safetensors."""
