// Settles the model after its inputs change.
#pragma once

#include <stdexcept>

#include "Vcore.h"
#ifdef Q8MM_ONE_FILE
#include "hot.h"  // The build writes it, to include the model's own code.
#endif

#if VERILATOR_VERSION_INTEGER == 5052000 && !VM_TRACE

// The pinned release's eval() spends as long on virtual calls, a lock and a message queue as a
// lightly loaded core spends on its logic. This runs the same regions in the same order, directly.
void Vcore___024root___eval_sample(Vcore___024root*);
bool Vcore___024root___eval_ico(Vcore___024root*, CData first);
bool Vcore___024root___eval_act(Vcore___024root*);
bool Vcore___024root___eval_inact(Vcore___024root*);
bool Vcore___024root___eval_nba(Vcore___024root*);
bool Vcore___024root___eval_obs(Vcore___024root*);
bool Vcore___024root___eval_react(Vcore___024root*);
void Vcore___024root___eval_postponed(Vcore___024root*);

// The model must have been through eval() once, which initialises it.
inline void evaluate(Vcore& core) {
    constexpr int kMostRounds = 10000;
    int rounds = 0;
    const auto again = [&] {
        if (++rounds > kMostRounds) throw std::runtime_error("the logic does not settle: it has a combinational loop");
    };
    Vcore___024root* const root = core.rootp;
    Vcore___024root___eval_sample(root);
    while (Vcore___024root___eval_ico(root, rounds == 0)) again();
    while (Vcore___024root___eval_act(root) || Vcore___024root___eval_inact(root) || Vcore___024root___eval_nba(root)
           || Vcore___024root___eval_obs(root) || Vcore___024root___eval_react(root))
        again();
    Vcore___024root___eval_postponed(root);
}

#else

inline void evaluate(Vcore& core) { core.eval(); }

#endif
