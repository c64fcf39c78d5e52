// Clang includes cuRAND's header of this name in every CUDA file. This one serves where cuRAND is not
// installed.
