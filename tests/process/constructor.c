/* A library whose constructor, which has the loader's lock, calls back into the test. */
void in_constructor(void);

__attribute__((constructor)) static void construct(void) {
    in_constructor();
}
