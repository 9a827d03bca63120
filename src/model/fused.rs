//! Joins a hand-vectorised kernel to candle's graph, so that autograd runs through it.

use candle_core::{
    CpuStorage, CustomOp1, CustomOp3, Device, Layout, Result, Shape, Storage, Tensor, bail,
};

/// A function of `N` contiguous `f32` tensors, with its derivative.
pub trait Kernel<const N: usize>: Send + Sync + 'static {
    fn forward(&self, inputs: [&[f32]; N]) -> (Vec<f32>, Shape);

    /// The gradient of each input, given the gradient of the output.
    fn backward(&self, inputs: [&[f32]; N], output: &[f32], gradient: &[f32]) -> [Vec<f32>; N];
}

pub struct Fused<K>(pub K);

pub fn floats<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    match layout.contiguous_offsets() {
        Some((start, end)) => Ok(&storage.as_slice()?[start..end]),
        None => bail!("a fused kernel needs a contiguous tensor"),
    }
}

fn on_cpu<'a>(storage: &'a Storage, layout: &Layout) -> Result<&'a [f32]> {
    match storage {
        Storage::Cpu(storage) => floats(storage, layout),
        _ => bail!("a fused kernel runs on the CPU"),
    }
}

fn differentiate<const N: usize>(
    kernel: &impl Kernel<N>,
    inputs: [&Tensor; N],
    output: &Tensor,
    gradient: &Tensor,
) -> Result<impl Iterator<Item = Tensor>> {
    let tensors = inputs.into_iter().chain([output, gradient]);
    let guards: Vec<_> = tensors.map(Tensor::storage_and_layout).collect();
    let slices: Vec<&[f32]> =
        guards.iter().map(|(storage, layout)| on_cpu(storage, layout)).collect::<Result<_>>()?;
    let gradients = kernel.backward(std::array::from_fn(|i| slices[i]), slices[N], slices[N + 1]);
    let shaped = gradients.into_iter().zip(inputs);
    let shaped = shaped.map(|(data, input)| Tensor::from_vec(data, input.shape(), &Device::Cpu));
    Ok(shaped.collect::<Result<Vec<_>>>()?.into_iter())
}

impl<K: Kernel<1>> CustomOp1 for Fused<K> {
    fn name(&self) -> &'static str {
        std::any::type_name::<K>()
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (data, shape) = self.0.forward([floats(storage, layout)?]);
        Ok((CpuStorage::F32(data), shape))
    }

    fn bwd(&self, input: &Tensor, output: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        Ok(differentiate(&self.0, [input], output, gradient)?.next())
    }
}

impl<K: Kernel<3>> CustomOp3 for Fused<K> {
    fn name(&self) -> &'static str {
        std::any::type_name::<K>()
    }

    fn cpu_fwd(
        &self,
        s1: &CpuStorage,
        l1: &Layout,
        s2: &CpuStorage,
        l2: &Layout,
        s3: &CpuStorage,
        l3: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (data, shape) = self.0.forward([floats(s1, l1)?, floats(s2, l2)?, floats(s3, l3)?]);
        Ok((CpuStorage::F32(data), shape))
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let mut gradients = differentiate(&self.0, [a, b, c], output, gradient)?;
        Ok((gradients.next(), gradients.next(), gradients.next()))
    }
}
