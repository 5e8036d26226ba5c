/* A library that looks like Redis to lspy, but has none of the code that names a script. */
void evalCommand(void);

void evalCommand(void)
{
}
