"""Building a C export called `net` for a Cortex-M0 or an Arduino Uno, and running it in an emulator.

On Debian: apt-get install gcc-arm-none-eabi qemu-system-arm gcc-avr avr-libc simavr
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slfn.export.c.text import c_type, initialiser

CORTEX_M0_TOOLS = ("arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
AVR_TOOLS = ("avr-gcc", "avr-size", "simavr")
_WARNINGS = "-std=c99 -Wall -Wextra -Werror"
# Without even the compiler's own library, so that a division or a float would fail to link.
_CORTEX_M0 = (
    f"arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os {_WARNINGS} -ffreestanding -nostdlib -T memory.ld"
)
_AVR = f"avr-gcc -mmcu=atmega328p -Os {_WARNINGS}"
_MEMORY = """
MEMORY { FLASH : ORIGIN = 0, LENGTH = 256K  RAM : ORIGIN = 0x20000000, LENGTH = 16K }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .bss : { *(.bss*) } > RAM
}
"""
_START = """
#include "net.h"
#define STACK_TOP 0x20004000
void reset(void);
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))STACK_TOP, reset, reset, reset};
uint8_t pixels[NET_INPUTS];
"""
_LEAST_PROGRAM = """
volatile int label;
void reset(void) { for (;;) label = net_classify(pixels); }
"""
# It reads and writes the host's files by semihosting. With -icount, the timer runs by instructions alone.
_MEASURING_PROGRAM = """
#define TIMER(offset) (*(volatile uint32_t *)(0x40008000 + (offset)))
#define UNTOUCHED 0xa5a5a5a5
static int host(int operation, const void *arguments)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
static int call(int operation, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t arguments[] = {a, b, c};
    return host(operation, arguments);
}
static uint32_t now(void) { TIMER(0x40) = 1; return TIMER(0x540); }
void reset(void)
{
    int images = call(1, (uint32_t)"images", 1, 6), results = call(1, (uint32_t)"results", 5, 7);
    uint32_t record[4], count = 500000;
    volatile uint32_t *top, *word;
    TIMER(0x508) = 3, TIMER(0x510) = 0, TIMER(0) = 1; /* 32 bits, at full speed */
    record[0] = now();
    __asm__ volatile(".syntax unified\\n1: subs %0, #1\\nbne 1b" : "+l"(count) : : "cc");
    record[0] = now() - record[0]; /* for a million instructions */
    __asm__ volatile("mov %0, sp" : "=l"(top));
    while (!call(6, images, (uint32_t)pixels, NET_INPUTS)) {
        for (word = top - 2048; word < top; word++) *word = UNTOUCHED;
        record[1] = now();
        record[2] = net_classify(pixels);
        record[1] = now() - record[1];
        for (word = top - 2048; *word == UNTOUCHED; word++) {}
        record[3] = 4 * (top - word);
        call(5, results, (uint32_t)record, sizeof record);
    }
    host(0x18, (void *)0x20026);
}
"""
_AVR_PROGRAM = """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <math.h>
#include "net.h"
static const {input_type} rows[][NET_INPUTS] PROGMEM = {rows};
static void send(char c) {{ while (!(UCSR0A & 1 << UDRE0)) {{}} UDR0 = c; }}
int main(void)
{{
    static {input_type} x[NET_INPUTS];
    static union {{ {output_type} y[NET_OUTPUTS]; uint32_t words[NET_OUTPUTS]; }} out;
    UCSR0B = 1 << TXEN0;
    for (unsigned row = 0; row < sizeof rows / sizeof x; row++) {{
        memcpy_P(x, rows[row], sizeof x);
        net_predict(x, out.y);
        for (int j = 0; j < NET_OUTPUTS; j++) {{
            send('=');
            for (int shift = 28; shift >= 0; shift -= 4) send("0123456789abcdef"[out.words[j] >> shift & 15]);
            send('\\n');
        }}
    }}
    cli();
    sleep_mode(); /* which ends the emulator */
}}
"""


class Sizes(NamedTuple):
    flash: int
    static_ram: int


class Emulated(NamedTuple):
    """For each image: the class, the instructions that it took, and the bytes of stack."""

    labels: np.ndarray
    instructions: np.ndarray
    stack_bytes: np.ndarray


def cortex_m0_sizes(folder: Path) -> Sizes:
    """Measure a whole program that classifies the image in its RAM, over and over."""
    return _sizes("arm-none-eabi-size", _build_for_cortex_m0(folder, _LEAST_PROGRAM))


def run_on_cortex_m0(folder: Path, images: np.ndarray) -> Emulated:
    """Classify images of bytes on QEMU's micro:bit."""
    program = _build_for_cortex_m0(folder, _MEASURING_PROGRAM)
    images.tofile(folder / "images")
    options = "-M microbit -display none -serial none -monitor none -semihosting -icount shift=6 -kernel"
    subprocess.run(["qemu-system-arm", *options.split(), program], cwd=folder, check=True, timeout=600)
    per_million, ticks, labels, stack_bytes = np.fromfile(folder / "results", "<u4").reshape(-1, 4).T
    return Emulated(labels, np.round(ticks / per_million * 1e6), stack_bytes)


def run_on_avr(folder: Path, X: np.ndarray, output_dtype: type) -> tuple[np.ndarray, Sizes]:
    """Run `net_predict` on a few rows, which are kept in flash, on simavr's ATmega328P."""
    types = {"input_type": c_type(X.dtype), "output_type": c_type(np.dtype(output_dtype))}
    program = _build(folder, _AVR, _AVR_PROGRAM.format(rows=initialiser(X), **types))
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", program]
    printed = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=600)
    words = np.array([int(word, 16) for word in re.findall("=([0-9a-f]{8})", printed)], np.uint32)
    return words.view(output_dtype).reshape(len(X), -1), _sizes("avr-size", program)


def _build_for_cortex_m0(folder: Path, main: str) -> Path:
    (folder / "memory.ld").write_text(_MEMORY)
    return _build(folder, _CORTEX_M0, _START + main)


def _build(folder: Path, compiler: str, main: str) -> Path:
    (folder / "main.c").write_text(main)
    subprocess.run([*compiler.split(), "main.c", "net.c", "-o", "program.elf"], cwd=folder, check=True)
    return folder / "program.elf"


def _sizes(tool: str, program: Path) -> Sizes:
    text, data, bss = map(int, subprocess.check_output([tool, program]).splitlines()[1].split()[:3])
    return Sizes(text + data, data + bss)
