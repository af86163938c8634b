package kernels

func accelerate(t *table) *table { return t }
