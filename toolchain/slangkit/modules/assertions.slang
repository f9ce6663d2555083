// `assert`, which Slang lacks. Where it does not hold, the simulator fails the case, and names the
// line and the thread. The thread goes on. With NDEBUG defined, it compiles to nothing.
module assertions;

[ForceInline]
public void assert(bool holds)
{
#ifndef NDEBUG
    if (!holds)
        printf("assertion failed\n");
#endif
}
