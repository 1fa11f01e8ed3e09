firesteel_kernels(attention.cpp attention_backward.cpp picking.cpp recurrence.cpp sequence.cpp softmax.cpp twister.cpp)
